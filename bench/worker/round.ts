import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../clock.js';
import { isContended, type Hold, type Round, type Sample } from '../protocol.js';
import type { Locked } from './contender.js';
import { idPrefix, keyPicker, randomNumbers } from './keys.js';

/** After a round's end, its remaining calls are given up once none has finished for this long. */
const STALL = 2000;

export async function runRound(locked: Locked, round: Round): Promise<Sample> {
  if (!round.load.nested) return drive(locked, round);
  let sample!: Sample;
  await locked(`${idPrefix(round)}0`, async () => {
    sample = await drive(locked, round);
  });
  return sample;
}

async function drive(locked: Locked, round: Round): Promise<Sample> {
  const { load, duration } = round;
  const { hold = 0, pause = 0 } = load;
  const contended = isContended(load);
  const prefix = idPrefix(round);
  const pickKey = keyPicker(round);
  const random = randomNumbers(round.processIndex);
  const rest = () => sleep(load.spread ? 2 * pause * random() : pause);

  const waits: number[] = [];
  const holds: Hold[] = [];
  /** For each caller, when its call began, or NaN while it is not waiting. */
  const waitingSince = new Float64Array(load.callers).fill(NaN);
  let cycles = 0;
  let cyclesInTime = 0;
  let failed = 0;
  let firstError: string | undefined;
  let active = load.callers;

  function endWait(caller: number, time: number): void {
    const since = waitingSince[caller]!;
    if (!Number.isNaN(since)) waits.push(time - since);
    waitingSince[caller] = NaN;
  }

  async function keepCalling(caller: number): Promise<void> {
    let key = 0;
    const work = async () => {
      const from = now();
      endWait(caller, from);
      if (!contended && !hold) return;
      // Even empty work yields once, so that two holders in one process would be seen to overlap.
      await (hold ? sleep(hold) : undefined);
      if (contended) holds.push({ key, from, to: now() });
    };

    if (load.spread) await rest();
    let time = now();
    while (time < end) {
      key = pickKey(caller);
      waitingSince[caller] = time;
      try {
        await locked(prefix + key, work);
        time = now();
        cycles++;
        if (time <= end) cyclesInTime++;
      } catch (error) {
        time = now();
        endWait(caller, time);
        failed++;
        firstError ??= String(error);
      }
      if (pause && time < end) time = await rest().then(now);
    }
    active--;
  }

  const cpuBefore = process.cpuUsage();
  const start = now();
  const end = start + duration;
  const callers = Promise.all(Array.from(waitingSince, (_, caller) => keepCalling(caller)));
  await finishedOrStalled(callers, duration, () => cycles + failed);
  const finish = now();
  const cpu = process.cpuUsage(cpuBefore);
  waitingSince.forEach((_, caller) => endWait(caller, finish));

  // Callers that sleep or queue trail off after the end, and that idle tail is no part of a steady
  // rate. The others finish in waves, which a fixed window would cut at a random point.
  const perMs = contended || pause ? cyclesInTime / duration : cycles / (finish - start);
  return {
    throughput: perMs * 1000,
    cycles,
    waits,
    holds,
    failed,
    firstError,
    unfinished: active,
    cpuTime: (cpu.user + cpu.system) / 1000,
  };
}

function finishedOrStalled(
  callers: Promise<unknown>,
  duration: number,
  progress: () => number,
): Promise<void> {
  return new Promise((resolve) => {
    let seen = -1;
    let seenAt = 0;
    let timer = setTimeout(function check() {
      if (progress() !== seen) [seen, seenAt] = [progress(), now()];
      if (now() - seenAt >= STALL) resolve();
      else timer = setTimeout(check, STALL / 20);
    }, duration);
    void callers.then(() => resolve(clearTimeout(timer)));
  });
}
