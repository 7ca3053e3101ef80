import { LockUsageError } from '../../core/errors.js';
import { keyText } from '../../core/keys.js';
import { isGenerated } from './parameters.js';
import type { Path } from './parameters.js';

export type Render = (args: readonly unknown[]) => string;

/** What a template may refer to. */
export interface TemplateSite {
  /** `Class.method`, for errors. */
  readonly name: string;
  readonly parameters: () => ReadonlyMap<string, Path>;
}

const TOKEN = /\{\{|\}\}|<<|>>|\{([^{}<>]*)\}|<([^{}<>]*)>|[{}<>]|[^{}<>]+/g;
const DOUBLED_BRACKETS = ['{{', '}}', '<<', '>>'];

/** Compiles a template such as `order:{dto.id}` once, so that a call only joins its parts. */
export function compileTemplate(template: string, site: TemplateSite): Render {
  const fail = (problem: string): never => {
    throw new LockUsageError(`The template "${template}" ${problem}`);
  };

  const parts = Array.from(template.matchAll(TOKEN), ([token, curly, angled]) => {
    const placeholder = curly ?? angled;
    if (placeholder !== undefined) return compilePlaceholder(placeholder.trim(), site, fail);
    if (DOUBLED_BRACKETS.includes(token)) return token[0]!;
    // A lone angle bracket, as in `a->b`, cannot be a mistyped placeholder as easily as a brace.
    if (token === '{' || token === '}') fail(`has an unmatched "${token}"; double it to keep it`);
    return token;
  });

  return (args) => {
    let key = '';
    for (const part of parts) key += typeof part === 'string' ? part : part(args);
    return key;
  };
}

function compilePlaceholder(
  placeholder: string,
  site: TemplateSite,
  fail: (problem: string) => never,
): Render {
  const [head = '', ...fields] = placeholder.replace(/\[(\d+)\]/g, '.$1').split('.');
  const start = /^\d+$/.test(head) ? [head] : findParameter(head, site.parameters(), fail);
  if (fields.includes('')) fail(`has an empty step in {${placeholder}}`);

  const [position, ...steps] = [...start, ...fields];
  const index = Number(position);
  const subject = `{${placeholder}} in the lock key of ${site.name}`;
  return (args) => {
    let value = args[index];
    for (const step of steps) value = (value as Record<string, unknown> | undefined)?.[step];
    return keyText(value, subject);
  };
}

/** The path of the parameter that the source calls `name`, whatever a bundler calls it. */
function findParameter(
  name: string,
  parameters: ReadonlyMap<string, Path>,
  fail: (problem: string) => never,
): Path {
  const names = [...parameters.keys()];
  const renamed = names.filter((other) => mayBeRenamed(name, other));
  const exact = parameters.get(name);
  // esbuild turns `(user, user2)` into `(user2, user22)`, where `user2` is the wrong parameter.
  const mayBeShifted = /[2-9]$/.test(name) && renamed.includes(`${name}2`);
  if (exact && !mayBeShifted) return exact;

  const candidates = exact ? [name, `${name}2`] : renamed;
  const paths = new Map(candidates.map((one) => [String(parameters.get(one)), one]));
  if (paths.size === 1) return parameters.get(candidates[0]!)!;

  const list = (shown: string[]) =>
    shown.map((one) => `${one} = {${parameters.get(one)!.join('.')}}`);
  const remedy = 'A position such as {0} or {0.id} always works';
  if (paths.size > 1) {
    fail(
      `is ambiguous in {${name}}. A bundler renames a parameter by adding a number, ` +
        `so it may be ${list(candidates).join(' or ')}. ${remedy}`,
    );
  }
  const own = names.filter((one) => !isGenerated(one));
  const cause =
    own.length === 0
      ? 'The compiled method shows none, as when another function has wrapped it'
      : `The compiled method has ${list(own).join(', ')}`;
  const minified = own.length > 0 && own.every((one) => one.length <= 2 && one !== 'id');
  fail(
    `names no parameter in {${name}}. ${cause}${minified ? ', as if from a minifier' : ''}. ${remedy}`,
  );
}

/** Where a parameter hides an outer `order`, esbuild writes `order2`, swc `order1`, Rollup `order$1`. */
function mayBeRenamed(name: string, compiled: string): boolean {
  return name !== '' && compiled.startsWith(name) && /^\$?\d+$/.test(compiled.slice(name.length));
}
