//! A hint to load memory before it is needed.

/// Asks the processor to start loading the cache line that holds the start of `value`.
///
/// Open records outgrow the cache, and waiting for them is otherwise the join's largest cost.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_address(std::ptr::from_ref(value).cast());
}

/// Like [`prefetch`], for up to two cache lines of `value`.
#[inline(always)]
pub(crate) fn prefetch_wide<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<i8>();
    prefetch_address(start);
    prefetch_address(start.wrapping_add(size_of::<T>().saturating_sub(1).min(64)));
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch_address(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
}
