/** Something to close, by `close` or by `await using`. Closing it closes what was opened through it, newest first. */
export abstract class Handle implements AsyncDisposable {
  readonly #owner: Handle | undefined;
  readonly #children = new Set<Handle>();
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(owner?: Handle) {
    this.#owner = owner;
    if (owner) {
      owner.#children.add(this);
      owner.#closing = undefined; // A closed handle may be used again, and then has something to close again.
    }
  }

  /** @internal Releases the handle's own resource. */
  protected abstract end(): Promise<void>;

  /** @internal */
  protected disown(): void {
    if (this.#owner) this.#owner.#children.delete(this);
  }

  /** A second call only waits for the first. */
  close(): Promise<void> {
    return (this.#closing ??= this.#closeAll());
  }

  async #closeAll(): Promise<void> {
    const errors: unknown[] = [];
    const keep = (error: unknown) => errors.push(error);
    for (const child of [...this.#children].reverse()) await child.close().catch(keep);
    await this.end().catch(keep);
    this.disown();
    if (errors.length > 0) throw errors[0];
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
