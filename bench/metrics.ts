interface Metric {
  label: string;
  unit?: string;
}

const metrics = {
  throughput: { label: 'Cycles/s' },
  cycleTime: { label: 'Time per call', unit: 'µs' },
  p50: { label: 'p50 wait', unit: 'ms' },
  p99: { label: 'p99 wait', unit: 'ms' },
  writerWait: { label: 'Writer’s p99 wait', unit: 'ms' },
  longestWait: { label: 'Longest wait', unit: 'ms' },
  failed: { label: 'Timed out or failed' },
  unfinished: { label: 'Never finished' },
  overlaps: { label: 'Overlapping holds' },
  handOver: { label: 'Hand-over', unit: 'ms' },
  clientCpu: { label: 'Client CPU', unit: 'µs' },
  redisCpu: { label: 'Redis CPU', unit: 'µs' },
  commands: { label: 'Redis commands' },
  roundTrips: { label: 'Round trips' },

  takeover: { label: 'Takeover after a crash', unit: 'ms' },
  lost: { label: 'Locks lost' },
  heapPerLock: { label: 'Heap per lock', unit: 'B' },
  loopDelay: { label: 'p99 event-loop delay', unit: 'ms' },
  commandsPerGrant: { label: 'Commands per grant' },
  timePerGrant: { label: 'Time per grant', unit: 'µs' },
  heapGrowth: { label: 'Heap growth', unit: 'KB' },
  redisGrowth: { label: 'Redis memory growth', unit: 'KB' },
  seriesGrowth: { label: 'New metric series' },
  longestScript: { label: 'Longest script', unit: 'ms' },
} satisfies Record<string, Metric>;

export type MetricName = keyof typeof metrics;

export type Figures = Partial<Record<MetricName, number>>;

export const METRICS: Record<MetricName, Metric> = metrics;
