import { parseExpressionAt } from 'acorn';
import type {
  Expression,
  FunctionExpression,
  Literal,
  ObjectExpression,
  Pattern,
  Property,
} from 'acorn';

/** The steps from a method's arguments to a value: a position, then property names. */
export type Path = readonly string[];

/** Where each name in a method's parameter list finds its value. Empty if the source is hidden. */
export function parametersOf(method: object): Map<string, Path> {
  const paths = new Map<string, Path>();
  parse(Function.prototype.toString.call(method))?.params.forEach((parameter, position) =>
    collect(parameter, [String(position)], paths),
  );
  return paths;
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

function collect(pattern: Pattern | Expression | null, path: Path, paths: Map<string, Path>): void {
  switch (pattern?.type) {
    case 'Identifier':
      paths.set(pattern.name, path);
      return;
    case 'AssignmentPattern':
      return collect(pattern.left, path, paths);
    case 'ArrayPattern':
      return pattern.elements.forEach((item, index) => collect(item, [...path, `${index}`], paths));
    case 'ObjectPattern':
      for (const property of pattern.properties) {
        if (property.type !== 'Property' || property.computed) continue;
        const { key, value } = property;
        const field = key.type === 'Identifier' ? key.name : String((key as Literal).value);
        // A renamed field answers to both of its names.
        if (!paths.has(field)) paths.set(field, [...path, field]);
        collect(value, [...path, field], paths);
      }
  }
}
