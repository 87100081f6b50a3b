//! The names that files may be written under, when a user or another machine chose them.

/// Whether a path, with `/` between its parts, names a file inside the folder that it is joined to.
pub fn stays_inside(path: &str) -> bool {
    path.split('/').all(|name| {
        !name.trim_matches(['.', ' ']).is_empty()
            && !name.contains(['\\', '\0'])
            && (!cfg!(windows) || suits_windows(name))
    })
}

/// Windows would refuse any other name, or take it for another file, a drive or a device.
pub fn suits_windows(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_lowercase();
    let is_device = matches!(&*stem, "con" | "prn" | "aux" | "nul" | "conin$" | "conout$")
        || matches!(
            stem.as_bytes(),
            [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
        );
    !is_device
        && !name.ends_with(['.', ' '])
        && !name.contains(|c: char| c.is_control() || r#":*?"<>|"#.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_outside() {
        assert!(stays_inside("a/b c/.d"));
        for path in ["", "/a", "../a", "a/../../b", "a//b", r"a\..\b", "a/.. /b"] {
            assert!(!stays_inside(path), "{path}");
        }
        assert_eq!(stays_inside("a/C:b"), !cfg!(windows));
    }

    #[test]
    fn windows_has_names_that_are_no_files() {
        assert!(["console.xml", "com10", ".aux", "a b.c"].into_iter().all(suits_windows));
        for name in ["NUL", "aux.xsd", "Com1 .tar.gz", "a.", "a ", "a:stream", "a?"] {
            assert!(!suits_windows(name), "{name}");
        }
    }
}
