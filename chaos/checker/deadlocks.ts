import { type Call, type Calls, nameOf, type Violation } from './calls.js';
import type { Timeline } from './timeline.js';

/** A call is refused for a deadlock only if, while it waited, a cycle of waits ran through it. */
export function* falseDeadlocks(calls: Calls, timeline: Timeline): Iterable<Violation> {
  const victims = [...calls.values()].filter(({ outcome }) => outcome === 'deadlock');
  if (victims.length === 0) return;
  const waits = [...calls.values()].flatMap((call) => {
    const edges = edgesOf(call, calls);
    // A process that is cut off cannot take back the claims that it has given up.
    return edges.length > 0
      ? [{ call, edges, until: call.entered ?? timeline.claimEnd(call) }]
      : [];
  });

  for (const victim of victims) {
    const meanwhile = waits.filter(
      ({ call, until }) => call.at <= victim.settled! && until >= victim.at,
    );
    // A cycle closes when its last call starts to wait.
    const isInCycleAt = (time: number) => {
      const edges = meanwhile
        .filter(({ call, until }) => call.at <= time && until >= time)
        .flatMap(({ edges }) => edges);
      return edgesOf(victim, calls).some(([held, wanted]) => leadsTo(wanted, held, edges));
    };
    if (meanwhile.some(({ call }) => isInCycleAt(Math.max(call.at, victim.at)))) continue;
    const message = `${nameOf(victim)} was refused for a cycle that was not there`;
    yield { type: 'false-deadlock', message };
  }
}

/** While its call waits for the second key, the first may stay taken. */
type Edge = [held: string, wanted: string];

function edgesOf({ keys, within = [], at }: Call, calls: Calls): Edge[] {
  const outer = within.flatMap((id) => calls.get(id) ?? []);
  return keys.flatMap((wanted) => {
    // It re-enters what was held around it when it began. A scope may take a key after that.
    const around = outer.flatMap((call) =>
      call.keys.filter((key) => key !== wanted || !(call.entered! < at) || call.left! <= at),
    );
    return [...around, ...keys.filter((key) => key < wanted)].map((held): Edge => [held, wanted]);
  });
}

function leadsTo(start: string, goal: string, edges: Edge[]): boolean {
  const reached = new Set([start]);
  for (const key of reached) for (const [from, to] of edges) if (from === key) reached.add(to);
  return reached.has(goal);
}
