//! Every other change is by the input's structure, and the rest are libFuzzer's own.

use std::fs::File;
use std::io::{Seek, Write};
use std::sync::LazyLock;

/// Holds the latest input, since libFuzzer cannot save one that has used up the stack.
static LAST: LazyLock<Option<File>> =
    LazyLock::new(|| Some(File::create(std::env::var_os("SOAPSTONE_LAST_INPUT")?).unwrap()));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let changed = (seed % 2 == 0).then(|| soapstone_properties::mutate(&data[..size], seed.into()));
    let size = match changed.filter(|changed| changed.len() <= most) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, most),
    };
    if let Some(mut file) = LAST.as_ref() {
        file.rewind().and_then(|()| file.write_all(&data[..size])).unwrap();
        file.set_len(size as u64).unwrap();
    }
    size
});
