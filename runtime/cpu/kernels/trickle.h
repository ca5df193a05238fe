/* Goes through a prefetch a few cache lines at a time. Many at once would stall the arithmetic. */

struct trickle {
    const struct cpu_runs *runs, *end;
    int64_t run, byte;
    int64_t lines_at_a_time;
};

INLINE struct trickle trickle_start(const struct cpu_prefetch *prefetch, int64_t times)
{
    int64_t lines = 0;
    for (int i = 0; i < prefetch->count; i++)
        lines += prefetch->at[i].count * ir_div_up(prefetch->at[i].run_bytes, CPU_LINE_BYTES);
    return (struct trickle){prefetch->at, prefetch->at + prefetch->count,
                            .lines_at_a_time = ir_div_up(lines, times)};
}

INLINE void trickle(struct trickle *t)
{
    for (int64_t line = 0; line < t->lines_at_a_time && t->runs < t->end; line++) {
        cpu_prefetch_line(t->runs->first + t->run * t->runs->stride_bytes + t->byte);
        if ((t->byte += CPU_LINE_BYTES) < t->runs->run_bytes)
            continue;
        t->byte = 0;
        if (++t->run == t->runs->count) {
            t->run = 0;
            t->runs++;
        }
    }
}
