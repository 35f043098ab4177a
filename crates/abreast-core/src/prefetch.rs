//! A hint to load memory before it is needed.

/// Asks the processor to start loading the cache line that is `offset` bytes into `value`. The offset
/// may be out of range, so callers need not check it.
///
/// Open records outgrow the cache, and waiting for them is otherwise the join's largest cost.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T: ?Sized>(value: &T, offset: usize) {
    let address = std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset);
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
}
