#![no_main]

mod mutator;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    soapstone_properties::image(input);
});
