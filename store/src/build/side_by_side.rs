//! Runs jobs that may each wait for a lock, and so cannot share rayon's threads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use symidx_builder::{Options, threads_for};

/// Calls `work` for each item, with a thread for each that a build has, and `visit` with the results in order.
pub fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    options: &Options<'_>,
    work: impl Fn(&T) -> R + Sync,
    mut visit: impl FnMut(&T, R),
) {
    let next = AtomicUsize::new(0);
    let count = threads_for(options).min(items.len());
    let mut visited = 0;
    thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for _ in (0..count).filter(|_| count > 1) {
            let (sender, next, work) = (sender.clone(), &next, &work);
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                let positions = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                positions
                    .map_while(|at| Some((at, items.get(at)?)))
                    .try_for_each(|(at, item)| sender.send((at, work(item))))
                    .is_ok()
            });
        }
        drop(sender);
        let mut early = BTreeMap::new();
        for (position, result) in results {
            early.insert(position, result);
            while let Some(result) = early.remove(&visited) {
                visit(&items[visited], result);
                visited += 1;
            }
        }
    });
    // If no thread was started, all are left.
    items[visited..].iter().for_each(|item| visit(item, work(item)));
}
