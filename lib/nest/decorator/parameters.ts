import { parseExpressionAt } from 'acorn';
import type {
  AnyNode,
  BlockStatement,
  CallExpression,
  FunctionExpression,
  Literal,
  ObjectExpression,
  Property,
} from 'acorn';

/** The steps from a method's arguments to a value: a position, then property names. */
export type Path = readonly string[];

/** What a variable holds: a part of the arguments, or an array of such parts that swc has built. */
type Value = Path | { readonly items: readonly (Value | undefined)[] };
type Variables = Map<string, Value>;

/** The variables that tsc, esbuild and swc add when they compile for an older target. */
const GENERATED_NAME = /^_(?:[a-z]|\d+|(?:ref|rest|param)\d*)$/;

/** Where each name in a method's parameter list finds its value. Empty if the source is hidden. */
export function parametersOf(method: object): Map<string, Path> {
  const variables: Variables = new Map();
  const parsed = parse(Function.prototype.toString.call(method));
  if (parsed) {
    readParameters(parsed, variables);
    readBody(parsed.body, variables);
  }
  const paths = new Map<string, Path>();
  for (const [name, value] of variables) if (!('items' in value)) paths.set(name, value);
  return paths;
}

export function isGenerated(name: string): boolean {
  return GENERATED_NAME.test(name);
}

function parse(source: string): FunctionExpression | undefined {
  const isMethod = !/^(async\s+)?function\b/.test(source);
  try {
    const node = parseExpressionAt(isMethod ? `({${source}})` : source, 0, {
      ecmaVersion: 'latest',
      checkPrivateFields: false,
      allowSuperOutsideMethod: true,
      allowImportExportEverywhere: true,
    });
    const method = isMethod ? ((node as ObjectExpression).properties[0] as Property).value : node;
    return method as FunctionExpression;
  } catch {
    // A proxy or a bound function shows no source.
    return undefined;
  }
}

function readParameters({ params }: FunctionExpression, variables: Variables): void {
  params.forEach((parameter, position) => assign(parameter, [String(position)], variables));
}

/**
 * For ES2017, compilers move `{ id, ...rest }` into declarations at the top of the body. For
 * ES2016, they also move the body, and at times the parameters, into a generator.
 */
function readBody({ body }: BlockStatement, variables: Variables): void {
  for (const statement of body) {
    if (statement.type === 'VariableDeclaration') {
      for (const { id, init } of statement.declarations) {
        assign(id, evaluate(init, variables), variables);
      }
    } else if (statement.type === 'ReturnStatement') {
      if (statement.argument?.type !== 'CallExpression') return;
      const generator = generatorIn(statement.argument);
      if (!generator) return;
      const passed = statement.argument.arguments[1];
      if (passed?.type === 'Identifier' && passed.name === 'arguments') {
        readParameters(generator, variables);
      }
      readBody(generator.body, variables);
    }
  }
}

/** Finds it in `helper(this, arguments, generator)` and in `helper(generator).apply(...)`. */
function generatorIn({ callee, arguments: args }: CallExpression): FunctionExpression | undefined {
  const inner = callee.type === 'MemberExpression' ? callee.object : callee;
  if (inner.type === 'CallExpression') return generatorIn(inner);
  const last = args.at(-1);
  return last?.type === 'FunctionExpression' && last.generator ? last : undefined;
}

/** Follows only generated variables: the method's own may have changed since the call began. */
function evaluate(node: AnyNode | null | undefined, variables: Variables): Value | undefined {
  if (node?.type === 'Identifier' && isGenerated(node.name)) return variables.get(node.name);
  if (node?.type !== 'ArrayExpression') return undefined;
  return { items: node.elements.map((element) => evaluate(element, variables)) };
}

function assign(pattern: AnyNode | null, value: Value | undefined, variables: Variables): void {
  if (!value) return;
  switch (pattern?.type) {
    case 'Identifier':
      // The method's own array must not hide a parameter.
      if (!('items' in value) || isGenerated(pattern.name)) variables.set(pattern.name, value);
      return;
    case 'AssignmentPattern':
      return assign(pattern.left, value, variables);
    case 'ArrayPattern':
      return pattern.elements.forEach((element, index) => {
        if (!('items' in value)) assign(element, [...value, String(index)], variables);
        else if (element?.type !== 'RestElement') assign(element, value.items[index], variables);
        else assign(element.argument, { items: value.items.slice(index) }, variables);
      });
    case 'ObjectPattern':
      if ('items' in value) return;
      for (const property of pattern.properties) {
        if (property.type !== 'Property' || property.computed) continue;
        const { key } = property;
        const field = key.type === 'Identifier' ? key.name : String((key as Literal).value);
        // A renamed field answers to both of its names.
        if (!variables.has(field)) variables.set(field, [...value, field]);
        assign(property.value, [...value, field], variables);
      }
  }
}
