import { detach } from '../../engine/detach.js';

export type AnyFunction = (...args: never[]) => unknown;

/** Runs in place of a function. `proceed` calls that one, with other arguments if it is given any. */
type Advice<Args> = (proceed: (args?: Args) => unknown, args: Args) => unknown;

/** A proxy, so that properties which others set on the function, or read from it, stay shared. */
export function advised<F extends AnyFunction>(original: F, advice: Advice<Parameters<F>>): F {
  return new Proxy(original, {
    apply: (target, receiver, given: Parameters<F>) =>
      advice((args = given): unknown => Reflect.apply(target, receiver, args), given),
  });
}

/** Puts `advice` around one object's method, if it has that method. */
export function around<Target extends object, Name extends keyof Target>(
  target: Target,
  name: Name,
  advice: Advice<Parameters<Extract<Target[Name], AnyFunction>>>,
): void {
  const original = target[name];
  if (typeof original !== 'function') return;
  const value = advised(original as Extract<Target[Name], AnyFunction>, advice);
  Object.defineProperty(target, name, { value, writable: true, configurable: true });
}

/** The advice that makes a function's work a new owner, whoever calls it. */
export function asNewOwner(proceed: () => unknown): unknown {
  return detach(proceed);
}
