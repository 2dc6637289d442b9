//! Lays a program's blocks out in one piece of memory, as TensorRT-RTX's allocators do.

use std::cmp::Reverse;

use super::program::Program;

/// Independent branches run side by side, on at most this many CUDA streams.
pub const MAX_STREAMS: usize = 5;

/// Placing is quadratic. Beyond the largest so many, blocks fit in the gaps.
const MAX_PLACED: usize = 3000;

/// How many kernels have finished on each stream.
type Clock = [u32; MAX_STREAMS];

/// A block, and when it is in use.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub bytes: u64,
    /// What has surely finished when it is first written.
    from: Clock,
    /// What must finish before it is free.
    until: Clock,
}

impl Lease {
    fn overlaps(&self, other: &Self) -> bool {
        let is_before = |a: &Self, b: &Self| a.until.iter().zip(&b.from).all(|(end, at)| end <= at);
        !is_before(self, other) && !is_before(other, self)
    }
}

fn each(a: Clock, b: Clock, pick: fn(u32, u32) -> u32) -> Clock {
    std::array::from_fn(|stream| pick(a[stream], b[stream]))
}

/// The leases in order of first use. `size` gives a block's bytes by its place.
pub fn leases(program: &Program, streams: usize, size: impl Fn(usize) -> u64) -> Vec<Lease> {
    let mut leases: Vec<Lease> = Vec::new();
    let mut places = vec![None; program.blocks.len()];
    // When each block is complete, and the stream that wrote it last.
    let mut written = vec![(Clock::default(), 0); program.blocks.len()];
    let mut tails = vec![Clock::default()];
    for kernel in &program.kernels {
        let inputs = kernel.reads.iter().map(|block| written[*block]);
        let ready = inputs.clone().fold(Clock::default(), |all, (one, _)| each(all, one, u32::max));
        let is_idle = |stream: &usize| tails[*stream][*stream] <= ready[*stream];
        let stream = (0..tails.len()).find(is_idle).unwrap_or_else(|| {
            if kernel.class.fuses() || tails.len() == streams {
                return inputs.map(|(_, stream)| stream).min().unwrap_or(0);
            }
            tails.len()
        });
        tails.resize(tails.len().max(stream + 1), Clock::default());
        let from = each(ready, tails[stream], u32::max);
        tails[stream] = from;
        tails[stream][stream] += 1;
        let mut until = Clock::default();
        until[stream] = tails[stream][stream];

        for block in kernel.reads.iter().chain(&kernel.writes) {
            let place = *places[*block].get_or_insert_with(|| {
                leases.push(Lease { bytes: size(*block), from, until });
                leases.len() - 1
            });
            leases[place].from = each(leases[place].from, from, u32::min);
            leases[place].until = each(leases[place].until, until, u32::max);
        }
        for block in &kernel.writes {
            written[*block] = (each(written[*block].0, tails[stream], u32::max), stream);
        }
        leases.push(Lease { bytes: kernel.scratch, from, until });
    }
    let mut sizes: Vec<u64> = leases.iter().map(|lease| lease.bytes).collect();
    sizes.sort_by_key(|bytes| Reverse(*bytes));
    let least = sizes.get(MAX_PLACED).copied().unwrap_or(0).max(1);
    leases.into_iter().filter(|lease| lease.bytes >= least).take(2 * MAX_PLACED).collect()
}

/// Each lease in turn takes the lowest addresses that are free.
pub fn first_fit(leases: &[Lease]) -> u64 {
    let mut placed: Vec<(u64, u64, &Lease)> = Vec::new();
    for lease in leases {
        let mut start: u64 = 0;
        for (from, to, _) in placed.iter().filter(|(.., other)| lease.overlaps(other)) {
            if start.saturating_add(lease.bytes) <= *from {
                break;
            }
            start = start.max(*to);
        }
        let place = placed.partition_point(|(from, ..)| *from <= start);
        placed.insert(place, (start, start.saturating_add(lease.bytes), lease));
    }
    placed.iter().map(|(_, to, _)| *to).max().unwrap_or(0)
}

/// The largest leases open slots, and smaller ones take a whole slot while it is free. This holds
/// at every batch of a range, where addresses fitted to one would not.
pub fn slots(leases: &[Lease]) -> u64 {
    let mut sorted: Vec<&Lease> = leases.iter().collect();
    sorted.sort_by_key(|lease| Reverse(lease.bytes));
    let mut slots: Vec<Vec<&Lease>> = Vec::new();
    for lease in sorted {
        match slots.iter_mut().find(|slot| !slot.iter().rev().any(|other| lease.overlaps(other))) {
            Some(slot) => slot.push(lease),
            None => slots.push(vec![lease]),
        }
    }
    slots.iter().map(|slot| slot[0].bytes).fold(0, u64::saturating_add)
}
