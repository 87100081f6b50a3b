//! Every other change is by the input's structure, and the rest are libFuzzer's own.

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let changed = (seed % 2 == 0).then(|| soapstone_properties::mutate(&data[..size], seed.into()));
    let size = match changed.filter(|changed| changed.len() <= most) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, most),
    };
    // libFuzzer cannot save an input that has used up the stack.
    if let Some(path) = std::env::var_os("SOAPSTONE_LAST_INPUT") {
        std::fs::write(path, &data[..size]).unwrap();
    }
    size
});
