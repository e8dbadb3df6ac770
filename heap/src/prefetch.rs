//! Asks the processor for memory that will be needed soon.

/// Fetches each line that the value may lie in.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..size_of::<T>().div_ceil(64) + usize::from(size_of::<T>() > align_of::<T>()) {
        let offset = (64 * line).min(size_of::<T>() - 1);
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        #[allow(unsafe_code, reason = "there is no safe name for it")]
        // SAFETY: every x86-64 processor has this instruction, and it accesses nothing.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset))
        };
    }
}
