import { LockUsageError } from '../../core/errors.js';
import { keyText } from '../../core/keys.js';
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
  const start = /^\d+$/.test(head) ? [head] : site.parameters().get(head);
  if (!start) fail(`names no parameter in {${placeholder}}. ${adviceOn(site.parameters())}`);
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

function adviceOn(parameters: ReadonlyMap<string, Path>): string {
  const listed = Array.from(parameters, ([name, path]) => `${name} = {${path.join('.')}}`);
  const known = listed.length > 0 ? `The parameters are ${listed.join(', ')}` : 'It shows none';
  return `${known}. Minifiers rename parameters; a position such as {0} or {0.id} always works`;
}
