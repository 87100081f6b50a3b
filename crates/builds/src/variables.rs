//! The environment variables that tell a command what it is building.

use soapstone_source::did_you_mean;

use crate::protocol::Variables;

/// Such as `SOAPSTONE_OPEN_MPI_VERSION` for `open-mpi` and `version`.
pub fn name(words: &[&str]) -> String {
    let letters = words.iter().flat_map(|word| ['_'].into_iter().chain(word.chars()));
    let letters =
        letters.map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
    "SOAPSTONE".chars().chain(letters).collect()
}

/// Fills in each `${NAME}` of ours in a suite's setting. Any other is the suite's own.
pub fn expand(text: &str, variables: &Variables) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((written, after)) = after.split_once('}')
    {
        let wanted = match written {
            "component" | "version" | "prefix" => name(&[written]),
            _ => written.to_owned(),
        };
        expanded += before;
        match variables.get(&wanted) {
            Some(value) => expanded += value,
            None if wanted.starts_with("SOAPSTONE_") => {
                let help = did_you_mean(&wanted, variables.keys().map(String::as_str));
                return Err(format!("there is no variable `{wanted}`; {help}"));
            }
            None => expanded += &format!("${{{written}}}"),
        }
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_variables_are_filled_in_and_a_misspelt_one_is_named() {
        let known = Variables::from([
            (name(&["version"]), "${x}".into()),
            (name(&["a-b", "port"]), "7".into()),
        ]);
        let expanded = expand("${version}:${SOAPSTONE_A_B_PORT}/${own}${", &known);
        assert_eq!(expanded.unwrap(), "${x}:7/${own}${");
        assert!(expand("${SOAPSTONE_AB_PORT}", &known).unwrap_err().contains("SOAPSTONE_A_B_PORT"));
    }
}
