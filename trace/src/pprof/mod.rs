//! pprof profiles.
