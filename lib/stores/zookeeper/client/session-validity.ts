interface Heartbeat {
  readonly sent: number;
  readonly answered: number;
}

/**
 * Knows until when the ensemble cannot have expired the session.
 *
 * An answered heartbeat proves too little: only the leader expires sessions, and a follower that is
 * cut off from it goes on answering. Followers report heartbeats every half tick, which is at most
 * a quarter of a session timeout. So a heartbeat counts once a write, sent that much later over the
 * same connection, has passed through the leader.
 */
export class SessionValidity {
  safeUntil = 0;
  private heartbeats: Heartbeat[] = [];

  /** @param timeout The session timeout: first as asked for, then as the server granted it. */
  constructor(public timeout: number) {}

  /** A connection's handshake goes to the leader, and so counts at once. */
  connected(sent: number, timeout: number): void {
    this.timeout = timeout;
    this.safeUntil = sent + timeout;
    this.heartbeats = [];
  }

  heartbeatAnswered(sent: number, answered: number): void {
    this.heartbeats.push({ sent, answered });
    // Of those that any later write will confirm, only the latest matters.
    while (this.isReported(this.heartbeats[1], sent)) this.heartbeats.shift();
  }

  writeCommitted(sent: number): void {
    const latest = this.heartbeats.findLast((heartbeat) => this.isReported(heartbeat, sent));
    if (latest) this.safeUntil = Math.max(this.safeUntil, latest.sent + this.timeout);
  }

  private isReported(heartbeat: Heartbeat | undefined, time: number): boolean {
    return heartbeat !== undefined && heartbeat.answered + this.timeout / 4 <= time;
  }
}
