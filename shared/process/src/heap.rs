//! Suits glibc's allocator to chunks, which are made on one thread and freed on another.
//!
//! Left alone, it keeps some megabytes for each thread for good, and yet has the kernel clear fresh
//! pages for most chunks.

#![allow(unsafe_code)]

/// Call it before any thread starts. More `arenas` let more threads allocate at once, and hold more memory.
pub fn tune(arenas: u8) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set numbers, which glibc checks.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, arenas.into());
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
    }
    let _ = arenas;
}

/// Gives the memory that is free back to the system.
pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes the allocator's locks, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}
