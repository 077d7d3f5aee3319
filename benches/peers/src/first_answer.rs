//! `symidx lookup` with an empty store, beside llvm-symbolizer. Both read the DWARF.

use crate::files::Subject;
use crate::scores::{Scores, Target};
use crate::{corpus, measure};
use anyhow::{Context, Result};
use std::path::Path;
use symidx_symbolizer::{Indexed, Module};

const ROUNDS: usize = 15;

/// A `write` to a socket on loopback.
const KERNEL_STACK: &str = "tcp_v4_rcv ip_protocol_deliver_rcu ip_local_deliver_finish __netif_receive_skb_one_core \
    process_backlog __napi_poll net_rx_action handle_softirqs __local_bh_enable_ip __dev_queue_xmit ip_finish_output2 \
    __ip_queue_xmit __tcp_transmit_skb tcp_write_xmit tcp_sendmsg_locked sock_write_iter vfs_write ksys_write do_syscall_64 \
    entry_SYSCALL_64_after_hwframe";
/// A client's write, down to RocksDB's log.
const CEPH_STACK: &str = "rocksdb::log::Writer::AddRecord rocksdb::DBImpl::WriteToWAL rocksdb::DBImpl::WriteImpl \
    rocksdb::DBImpl::Write RocksDBStore::submit_common RocksDBStore::submit_transaction BlueStore::_txc_apply_kv \
    BlueStore::_txc_state_proc BlueStore::queue_transactions PrimaryLogPG::queue_transactions \
    ReplicatedBackend::submit_transaction PrimaryLogPG::issue_repop PrimaryLogPG::execute_ctx PrimaryLogPG::do_op \
    PrimaryLogPG::do_request OSD::dequeue_op ceph::osd::scheduler::PGOpItem::run OSD::ShardedOpWQ::_process \
    ShardedThreadPool::shardedthreadpool_worker ShardedThreadPool::WorkThreadSharded::entry";

/// The middle of each function.
fn stack(index: &Path, names: &str) -> Result<Vec<u64>> {
    let module = Module::from(Indexed::open(index)?);
    let middle = |name| {
        let symbols = module.symbols_demangled_as(name)?;
        let largest =
            symbols.iter().max_by_key(|symbol| symbol.extent).with_context(|| format!("no {name}"))?;
        Ok(largest.start.0 + largest.extent / 2)
    };
    names.split_whitespace().map(middle).collect()
}

/// llvm-symbolizer's wall time and CPU time, over ours.
fn speeds(subject: Subject<'_>, addresses: &[u64]) -> Result<[f64; 2]> {
    let store = tempfile::tempdir_in(subject.scratch)?;
    let lookup = corpus::symidx(["lookup"])?;
    let mut ours = corpus::command("env", [format!("SYMIDX_STORE={}", store.path().display())]);
    ours.arg(lookup.get_program()).args(lookup.get_args());
    let jobs = [ours, corpus::command("env", ["llvm-symbolizer-22", "--obj"])].map(|mut command| {
        command.arg(subject.elf).args(addresses.iter().map(|address| format!("{address:#x}")));
        (command, None)
    });
    let [ours, llvm] = measure::in_turns(&jobs, 1)?[0][..] else { unreachable!() };
    Ok([llvm.seconds / ours.seconds, llvm.cpu_seconds / ours.cpu_seconds])
}

/// Each round asks for another of `addresses`.
pub fn compare(subject: Subject<'_>, index: &Path, addresses: &[u64], scores: &mut Scores) -> Result<()> {
    let (target, names) = match subject.name {
        "vmlinux" => (2.0, KERNEL_STACK),
        "ceph-osd" => (1.3, CEPH_STACK),
        _ => return Ok(()),
    };
    let stack = stack(index, names)?;
    let singles = Vec::from_iter(addresses.chunks(1).take(ROUNDS));
    for (what, target, rounds) in
        [("one address", target, singles), ("a stack of 20", 1.0, vec![&stack; ROUNDS / 2])]
    {
        let rounds = rounds.into_iter().map(|it| speeds(subject, it)).collect::<Result<Vec<_>>>()?;
        let what = format!("{what} in {}, from an empty store: speed", subject.name);
        scores.add(
            format!("{what}, to llvm-symbolizer's"),
            Target::AtLeast(target),
            rounds.iter().map(|it| it[0]),
        );
        scores.add(format!("{what} by CPU time"), Target::None, rounds.iter().map(|it| it[1]));
    }
    Ok(())
}
