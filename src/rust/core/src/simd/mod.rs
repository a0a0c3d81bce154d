//! Run-time choice of SIMD instructions for ordinary loops, and numbers that come eight at a time.

pub mod approximate;
mod order_statistics;
mod real;

pub use order_statistics::select_order_statistics;
pub use real::{Dual, Lanes, Real, WIDTH};

/// Runs `work`, which must be `#[inline(always)]`, with the widest vectors that the processor has. The `FnOnce`
/// bound matters: any other closure is called through a shim that is compiled without them.
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Hints that the cache line at `address`, which need not be valid, will soon be read.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        }
        _ => {
            let _ = address;
        }
    }
}
