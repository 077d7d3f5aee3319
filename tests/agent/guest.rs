//! Forks, sandboxes, other people's thread pools and old kernels.

#![allow(unsafe_code, reason = "it forks, and filters system calls")]

use crate::Scene;
use crate::subject::{INSTRUCTIONS, TestClock, block, describe_all, eventually};
use rayon::prelude::*;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::Duration;
use symidx_symbolizer::{Mode, Store, Symbolizer};

/// A child that runs `work`, and is killed if that hangs.
struct Fork(libc::pid_t);

impl Fork {
    fn run(work: impl FnOnce()) -> Self {
        // SAFETY: the child runs only `work`, which is what is being tested, and never returns.
        unsafe {
            let pid = libc::fork();
            if pid == 0 {
                libc::alarm(60);
                libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
            }
            assert!(pid > 0);
            Self(pid)
        }
    }

    /// Its wait status.
    fn wait(self) -> i32 {
        let mut status = 0;
        // SAFETY: `status` may be written.
        assert_eq!(unsafe { libc::waitpid(self.0, &raw mut status, 0) }, self.0);
        status
    }
}

/// Runs `work` on a thread for which these system calls fail with `error`.
fn without_calls(calls: &[libc::c_long], error: i32, work: impl FnOnce() + Send) {
    let step = |code: u32, skip_if_not, k| libc::sock_filter { code: code as u16, jt: 0, jf: skip_if_not, k };
    let refuse = |&call: &libc::c_long| {
        [
            step(libc::BPF_JMP | libc::BPF_JEQ, 1, call as u32),
            step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | error as u32),
        ]
    };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_ABS, 0, 0)];
    steps.extend(calls.iter().flat_map(refuse).chain([step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW)]));
    let restricted = move || {
        let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // SAFETY: the filter outlives the call, which changes only this thread.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter), 0);
        }
        work();
    };
    std::thread::scope(|scope| drop(scope.spawn(restricted)));
}

#[test]
fn a_child_of_fork_goes_on_whatever_the_parent_s_threads_were_doing() {
    let scene = Scene::new();
    for (mode, background) in [(Mode::InProcess, false), (Mode::InProcess, true), (Mode::InChild, true)] {
        let mut config = scene.config(mode);
        // Each call then displaces the other's index, so that the parent never stops building.
        config.background = background;
        config.max_open_indexes = 1;
        config.indexer.store = Store::empty();
        let (symbolizer, is_over) = (Symbolizer::new(config), AtomicBool::new(false));
        let ask_both = || {
            for (site, name) in [(scene.alpha, "alpha"), (scene.one, "one")] {
                eventually(|| scene.ask(&symbolizer, site) == site.chain(name) || is_over.load(Relaxed));
            }
        };
        ask_both();
        let statuses: Vec<_> = std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    while !is_over.load(Relaxed) {
                        ask_both()
                    }
                });
            }
            let statuses = (0..15).map(|_| Fork::run(ask_both).wait()).collect();
            is_over.store(true, Relaxed);
            statuses
        });
        assert_eq!(statuses, [0; 15], "{mode:?} {background}");
    }
}

#[test]
fn a_child_of_fork_does_not_hold_the_store_after_its_parent_has_died() {
    let scene = Scene::after("strip -g alpha; mkfifo release");
    let parent = Fork::run(|| {
        let (mut config, holding) = (scene.config(Mode::InProcess), Arc::new(Barrier::new(2)));
        // The warning comes while the lock is held.
        let reached = holding.clone();
        crate::subject::on_warning(&mut config, move |_| {
            loop {
                reached.wait();
            }
        });
        config.background = true;
        let symbolizer = Symbolizer::new(config);
        scene.ask(&symbolizer, scene.alpha);
        holding.wait();
        Fork::run(|| drop(fs::read(scene.sandbox.path("release"))));
    });
    assert_eq!(parent.wait(), 0);
    let _release = File::create(scene.sandbox.path("release")).unwrap();
    let lock = scene.sandbox.path(format!("store/.work/{}/lock", scene.sandbox.build_id("alpha")));
    File::open(lock).unwrap().try_lock().unwrap();
}

#[test]
fn a_child_of_fork_does_not_wait_for_what_its_parent_began() {
    let scene = Scene::new();
    let mut config = scene.config(Mode::InProcess);
    config.background = true;
    let (symbolizer, lock) = (Symbolizer::new(config), block(&scene.sandbox, "alpha"));
    assert_eq!(scene.ask(&symbolizer, scene.alpha), "alpha (pending)");
    let child = Fork::run(|| {
        symbolizer.wait_for_background();
        eventually(|| scene.ask(&symbolizer, scene.alpha) == scene.alpha.chain("alpha"));
    });
    lock.unlock().unwrap();
    assert_eq!(child.wait(), 0);
}

#[test]
fn without_threads_the_caller_does_the_work() {
    let scene = Scene::new();
    let lines = scene.alpha.chain("alpha");
    for (mode, expected) in [(Mode::InProcess, &*lines), (Mode::InChild, "alpha (over_budget)")] {
        for (background, has_limit) in [(false, false), (true, false), (false, true)] {
            let mut config = scene.config(mode);
            config.background = background;
            config.indexer.store = Store::empty();
            let symbolizer = Symbolizer::new(config);
            let symbolizer = if has_limit { symbolizer.with_timeout(Duration::ZERO) } else { symbolizer };
            without_calls(&[libc::SYS_clone, libc::SYS_clone3], libc::EAGAIN, || {
                assert_eq!(scene.ask(&symbolizer, scene.alpha), expected);
            });
        }
    }
}

#[test]
fn it_can_be_called_from_a_pool_and_starts_no_global_one() {
    let scene = Scene::new();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    for _ in 0..20 {
        let mut config = scene.config(Mode::InProcess);
        config.indexer.store = Store::empty();
        let symbolizer = Symbolizer::new(config);
        let ask = |_| assert_eq!(scene.ask(&symbolizer, scene.alpha), scene.alpha.chain("alpha"));
        pool.install(|| (0..64).into_par_iter().for_each(ask));
    }
    scene.ask(&Symbolizer::new(scene.config(Mode::InProcess)), scene.one);
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
}

#[test]
fn jit_code_and_the_vdso_cost_no_reading_of_maps_and_a_change_still_shows() {
    // Before Linux 6.11, `maps` takes no ioctl.
    for refused in [&[][..], &[libc::SYS_ioctl]] {
        let mut scene = Scene::new();
        let [code, shared, vdso] =
            ["anonymous", "memfd", "vdso"].map(|command| scene.subject.address(command));
        let map = format!("/tmp/perf-{}.map", scene.subject.pid);
        fs::write(&map, format!("{code:x} 20 compiled\n{shared:x} 20 shared\n")).unwrap();
        let mut config = scene.config(Mode::InProcess);
        let clock = TestClock::install(&mut config);
        let (symbolizer, pid) = (Symbolizer::new(config), scene.subject.pid);
        without_calls(refused, libc::ENOTTY, || {
            let symbolize = |addresses: &[u64]| {
                clock.advance(Duration::from_millis(1));
                symbolizer.symbolize_process(pid, addresses, INSTRUCTIONS)
            };
            let ask = |addresses: &[u64]| describe_all(&symbolize(addresses));
            for _ in 0..100 {
                let names = ask(&[code, shared, vdso]);
                assert!(
                    names[..2] == ["compiled", "shared"] && names[2].contains("clock_getres"),
                    "{names:?}"
                );
            }
            assert!(symbolizer.counters().maps_reads <= 2, "{:?}", symbolizer.counters());

            scene.subject.ask(&format!("cover {code:x} one.so"));
            let stack = symbolize(&[code + 0x100]);
            assert!(stack.iter().next().unwrap().module.unwrap().name().ends_with("/one.so"));
            scene.subject.ask(&format!("unmap {shared:x}"));
            assert_eq!(ask(&[shared]), ["unmapped"]);
            scene.subject.child.kill().and_then(|()| scene.subject.child.wait()).unwrap();
            assert_eq!(ask(&[vdso]), ["process_exited"]);
        });
        fs::remove_file(map).unwrap();
    }
}
