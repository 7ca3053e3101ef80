const SMALLEST = 1024;

/**
 * Gives each member a number that is never given again, and finds it by that number.
 *
 * A `Map` would do, but one that sees an insert and a delete for every lock leaves a chain of old
 * tables behind, which makes the garbage collector promote every call that was ever in them.
 */
export class SlotMap<Member> {
  size = 0;
  private lastId = 0;
  private ids = new Float64Array(SMALLEST);
  private members = new Array<Member | undefined>(SMALLEST);

  /** A number whose slot is free. It must be `set` before the next is asked for. */
  nextId(): number {
    if (this.size * 2 >= this.ids.length) this.resize(this.ids.length * 2);
    do this.lastId++;
    while (this.ids[this.slotOf(this.lastId)] !== 0);
    return this.lastId;
  }

  add(member: Member): number {
    const id = this.nextId();
    this.set(id, member);
    return id;
  }

  set(id: number, member: Member): void {
    const slot = this.slotOf(id);
    if (this.ids[slot] === 0) this.size++;
    this.ids[slot] = id;
    this.members[slot] = member;
  }

  get(id: number): Member | undefined {
    const slot = this.slotOf(id);
    return this.ids[slot] === id ? this.members[slot] : undefined;
  }

  /** Returns whether it was there. */
  delete(id: number): boolean {
    if (this.get(id) === undefined) return false;
    const slot = this.slotOf(id);
    this.ids[slot] = 0;
    this.members[slot] = undefined;
    if (--this.size === 0 && this.ids.length > SMALLEST) this.resize(SMALLEST);
    return true;
  }

  /** The members as they are now, oldest first. */
  all(): Member[] {
    return Array.from(this.ids.filter(Boolean).sort(), (id) => this.get(id)!);
  }

  /** Whether some member passes the test. Among very many it may miss one, rather than be slow. */
  sample(test: (member: Member) => boolean): boolean {
    return this.members.slice(0, SMALLEST).some((member) => member !== undefined && test(member));
  }

  private slotOf(id: number): number {
    return id & (this.ids.length - 1);
  }

  /** Numbers that had different slots still have in a table twice the size. */
  private resize(length: number): void {
    const { ids, members } = this;
    this.ids = new Float64Array(length);
    this.members = new Array<Member | undefined>(length);
    this.size = 0;
    ids.forEach((id, slot) => id !== 0 && this.set(id, members[slot]!));
  }
}
