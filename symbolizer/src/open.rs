//! From a target to its address space.

use crate::cache::{Contents, Resolver, RunningKernel};
use crate::process::{FileRoute, Processes, Source};
use crate::space::{FileMap, KernelMap, ProcessMap, Settling, Space, Unreadable};
use crate::target::{OpenOptions, Target};
use std::path::Path;
use std::sync::{Arc, Once};
use symidx_base::WarningKind;
use symidx_kernel::select::{self, Reach, find_bundle};
use symidx_kernel::{Kernel, Layout};
use symidx_model::{BuildId, Error, Indexed, Miss, Module, Reason, Tallies};
use symidx_reader::OpenError;

/// What a symbolizer remembers besides its modules, which the spaces that it opens share.
#[derive(Debug)]
pub struct Caches {
    pub processes: Processes,
    pub kernel: Arc<RunningKernel>,
    /// The same kernel without its indexes, and a resolver that has none.
    pub bare_kernel: (Arc<RunningKernel>, Resolver),
    pub tallies: Tallies,
}

pub fn open_space(
    caches: &Arc<Caches>,
    resolver: &Arc<Resolver>,
    target: &Target,
    options: &OpenOptions,
) -> Result<Space, Error> {
    let Some(layout) = &options.layout else {
        let caches = caches.clone();
        let resolver = resolver.clone();
        return Ok(match *target {
            Target::File(ref path) => open_file_space(&resolver, path, options)?,
            Target::BuildId(ref id) => {
                let id = id.clone();
                Space::changing(move || {
                    let id = id.clone();
                    Settling::open(&resolver, move |it| Box::new(FileMap::from(it.by_build_id(&id, ""))))
                })
            }
            Target::Process(pid) => Space::changing(move || match caches.processes.afresh(pid) {
                Ok(process) => Settling::open(&resolver, move |it| {
                    Box::new(ProcessMap::new(it.clone(), process.clone()))
                }),
                Err(miss) => Box::new(Unreadable(miss)),
            }),
            Target::Kernel => {
                let is_first = Once::new();
                Space::changing(move || {
                    let kernel = caches.kernel.get(&resolver.patient());
                    is_first.call_once(|| warn_if_names_only(&kernel, &resolver));
                    Box::new(KernelMap { kernel, time: None })
                })
            }
        });
    };
    let (resolver, indexer) = (&resolver.patient(), resolver.indexer());
    let by_build_id = |id: &BuildId| match resolver.limit() {
        Some(_) => index_of(&resolver.by_build_id(id, "")),
        None => indexer.by_build_id(id),
    };
    let kernel = match target {
        Target::File(path) => Kernel::new(layout, open_file(resolver, path, options)?, indexer),
        Target::BuildId(id) => Kernel::of_found(layout, by_build_id(id), indexer),
        Target::Kernel => {
            let reach = if resolver.limit().is_some() { Reach::Store } else { Reach::Servers };
            let find = |layout: &Layout| find_bundle(layout, indexer, reach, by_build_id);
            let layout = select::or_running(Some(layout.clone()), &caches.kernel.root, find);
            Kernel::of_found(&layout, find(&layout), indexer)
        }
        Target::Process(_) => {
            return Err(Error::Unsuitable("a layout describes a kernel, and the target is a process".into()));
        }
    };
    warn_if_names_only(&kernel, resolver);
    resolver.adopt(kernel.modules());
    Ok(Space::fixed(KernelMap { kernel: Arc::new(kernel), time: options.time }))
}

fn warn_if_names_only(kernel: &Kernel, resolver: &Resolver) {
    if let Some(miss) = kernel.why_names_only().filter(|miss| miss.reason != Reason::Pending) {
        resolver.indexer().warn(WarningKind::NoDebugInfo, format_args!("the kernel has names only: {miss}"));
    }
}

/// `None` if the file is something other than an index.
pub fn open_if_index(resolver: &Resolver, path: &Path) -> Result<Option<Indexed>, Error> {
    match resolver.indexer().store.open_named(path) {
        Ok(index) => Ok(Some(index)),
        // Files under /proc cannot be mapped; any other failure recurs when the file is read.
        Err(OpenError::Format(symidx_reader::Error::NotAnIndex) | OpenError::Io(_)) => Ok(None),
        Err(cause) => Err(Error::UnreadableIndex { path: path.into(), cause }),
    }
}

fn index_of(module: &Module) -> Result<Indexed, Miss> {
    let miss = || module.miss().cloned().unwrap_or_else(|| Reason::MissingSymbols.because("it has no index"));
    module.indexed().cloned().ok_or_else(miss)
}

/// Opens an index, or gets one for an ELF file or a symbol list.
pub fn open_file(resolver: &Resolver, path: &Path, options: &OpenOptions) -> Result<Indexed, Error> {
    if let Some(index) = open_if_index(resolver, path)? {
        return Ok(index);
    }
    match resolver.limit().and_then(|_| plain_elf(path, options)) {
        Some(route) => Ok(index_of(&module_of(resolver, &route, path))?),
        None => resolver.indexer().by_path(path, &options.for_file()),
    }
}

/// Only the resolver can leave work to another thread, and it knows a file by nothing but the file.
fn plain_elf(path: &Path, options: &OpenOptions) -> Option<FileRoute> {
    let is_plain = options.debug_file.is_none() && options.dwp.is_none();
    is_plain
        .then(|| FileRoute::at(path))?
        .filter(|route| route.open(path).is_ok_and(|file| file.image().is_some()))
}

fn module_of(resolver: &Resolver, route: &FileRoute, path: &Path) -> Arc<Module> {
    resolver.by_source(Source::File(route), path, Contents::Names, Default::default)
}

fn open_file_space(resolver: &Arc<Resolver>, path: &Path, options: &OpenOptions) -> Result<Space, Error> {
    let Some(route) = resolver.is_quick().then(|| plain_elf(path, options)).flatten() else {
        let space = Space::from(open_file(resolver, path, options)?);
        resolver.adopt(space.modules());
        return Ok(space);
    };
    resolver.forget_unless_complete(&Source::File(&route), path);
    let first = module_of(resolver, &route, path);
    if !first.is_pending() {
        index_of(&first)?;
    }
    let (resolver, route, path) = (resolver.clone(), Arc::new(route), path.to_owned());
    Ok(Space::changing(move || {
        let (route, path, first) = (route.clone(), path.clone(), first.clone());
        Settling::open(&resolver, move |it| {
            // The file may be gone by now.
            let now = module_of(it, &route, &path);
            let indexed = now.indexed().or(first.indexed()).cloned();
            Box::new(FileMap::from(indexed.map_or(now, |it| Arc::new(it.into()))))
        })
    }))
}
