// Which settings may stay in a repository that the agent made.
import type { Setting } from "../settings.ts";

/** What everyday commands write, none of which can start a program. */
const HARMLESS_KEYS = [
  /^core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|autocrlf)$/,
  /^(core\.sparsecheckout(cone)?|index\.sparse|lfs\.repositoryformatversion|init\.defaultbranch)$/,
  /^extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)$/,
  /^(user\.(name|email)|pull\.(rebase|ff)|submodule\.(.+\.)?active)$/s,
  // Not `promisor`: with it, `git status` would connect to the remote for a missing object.
  /^remote\..+\.(fetch|gh-resolved|tagopt)$/s,
  /^branch\..+\.(merge|rebase|description|vscode-merge-base|gh-merge-base)$/s,
];

/** Not a directory, whose hooks a push would run, and not a helper such as `ext::`. */
const NETWORK_ADDRESS = /^(https:\/\/|ssh:\/\/\w|(\w[\w.-]*@)?\w[\w.-]*:(?!:|\/\/))/;

export interface Surroundings {
  /** Whether a remote's address is the path of a repository that the agent could not write. */
  isUsersRepository(address: string): boolean;
  /** Whether a value of core.worktree names the directory whose `.git` file leads here. */
  isOwnWorkTree(value: string): boolean;
}

export function harmlessAmong(settings: Setting[], { isUsersRepository, isOwnWorkTree }: Surroundings): Setting[] {
  const isAddress = ({ key, value }: Setting): boolean =>
    /^(remote|submodule)\..+\.url$/s.test(key) && (NETWORK_ADDRESS.test(value) || isUsersRepository(value));
  // Git takes a name that has no address for a directory.
  const isRemote = (name: string): boolean =>
    settings.some((setting) => setting.key === `remote.${name}.url` && isAddress(setting));
  return settings.filter((setting) => {
    const { key, value } = setting;
    const remote = /^remote\.(.+)\.[^.]+$/s.exec(key)?.[1];
    if (remote !== undefined && !isRemote(remote)) return false;
    if (/^branch\..+\.(push)?remote$/s.test(key)) return value === "." || isRemote(value);
    if (key === "core.worktree") return isOwnWorkTree(value);
    return isAddress(setting) || HARMLESS_KEYS.some((keys) => keys.test(key));
  });
}
