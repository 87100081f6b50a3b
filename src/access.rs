//! The options that say how a service, or its contract, is reached.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use clap::{ArgGroup, Args};
use soapstone_source::{Access, Document, Documents, Location};
use soapstone_transport::Reader;

use crate::exit::Trouble;
use crate::shared::assignment;

const LARGEST: usize = 16 << 20;
/// Less than a call's usual timeout.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Args)]
#[command(group = ArgGroup::new("auth").args(["basic", "ntlm", "bearer", "oauth2_url"]))]
pub(crate) struct AccessArgs {
    /// Also trust the certificates in this file
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    tls_ca: Vec<PathBuf>,
    /// Show this client certificate, in PEM or PKCS#12
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, if it has a file of its own
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    tls_key: Option<PathBuf>,
    /// A file that holds the key's password, in place of SOAPSTONE_TLS_PASSWORD
    #[arg(long, value_name = "FILE", help_heading = "TLS")]
    tls_password_file: Option<PathBuf>,
    /// Ask for this name, and expect it in the server's certificate
    #[arg(long, value_name = "NAME", help_heading = "TLS")]
    tls_server_name: Option<String>,
    /// Do not check the server's certificate
    #[arg(short = 'k', long, help_heading = "TLS")]
    insecure: bool,
    /// Go through this proxy, or through `none` [default: HTTP_PROXY, HTTPS_PROXY, ALL_PROXY]
    #[arg(long, value_name = "URL", help_heading = "HTTP")]
    proxy: Option<String>,
    /// Log in to the proxy, with the password in SOAPSTONE_PROXY_PASSWORD
    #[arg(long, value_name = "NAME", requires = "proxy", help_heading = "HTTP")]
    proxy_user: Option<String>,
    /// A file that holds the proxy's password
    #[arg(long, value_name = "FILE", requires = "proxy_user", help_heading = "HTTP")]
    proxy_password_file: Option<PathBuf>,
    /// Log in with Basic, and the password in SOAPSTONE_HTTP_SECRET
    #[arg(long, value_name = "USER", help_heading = "HTTP")]
    basic: Option<String>,
    /// Log in with NTLM, and the password in SOAPSTONE_HTTP_SECRET
    #[arg(long, value_name = r"[DOMAIN\]USER", help_heading = "HTTP")]
    ntlm: Option<String>,
    /// Send the token in SOAPSTONE_HTTP_SECRET
    #[arg(long, help_heading = "HTTP")]
    bearer: bool,
    /// Get a token here, with the client's secret in SOAPSTONE_HTTP_SECRET
    #[arg(long, value_name = "URL", requires = "oauth2_client", help_heading = "HTTP")]
    oauth2_url: Option<String>,
    /// The client's id
    #[arg(long, value_name = "ID", requires = "oauth2_url", help_heading = "HTTP")]
    oauth2_client: Option<String>,
    /// A parameter of the token request, such as scope=orders
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, requires = "oauth2_url", help_heading = "HTTP")]
    oauth2_param: Vec<(String, String)>,
    /// Send the client's id and secret in the body, not as Basic credentials
    #[arg(long, requires = "oauth2_url", help_heading = "HTTP")]
    oauth2_in_body: bool,
    /// A file that holds the password, token or secret, in place of SOAPSTONE_HTTP_SECRET
    #[arg(long, value_name = "FILE", requires = "auth", help_heading = "HTTP")]
    http_secret_file: Option<PathBuf>,
    /// Follow a 303, 307 or 308 that answers a call
    #[arg(long, help_heading = "HTTP")]
    redirects: bool,
    /// A file may be a pipe, which can be read once.
    #[arg(skip)]
    loaded: OnceLock<Access>,
}

fn read(path: &Path) -> Result<Document, String> {
    let document = Reader::default().read(&Location::File(path.into()), LARGEST);
    document.map_err(|cause| format!("cannot read `{}`: {cause}", path.display()))
}

/// A secret is never an argument, which other users of the computer could see.
pub(crate) fn secret(file: Option<&Path>, variable: &str) -> Result<Option<String>, String> {
    let Some(file) = file else { return Ok(env::var(variable).ok()) };
    let document = read(file)?;
    let text = document.text().map_err(|_| format!("`{}` is not UTF-8 text", file.display()))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned()))
}

impl AccessArgs {
    pub(crate) fn load(&self) -> Result<Access, Trouble> {
        if let Some(access) = self.loaded.get() {
            return Ok(access.clone());
        }
        let mut access = Access {
            unverified: self.insecure,
            follows_redirects: self.redirects,
            patience: Some(PATIENCE),
            ..Access::default()
        };
        [Self::tls, Self::proxy, Self::auth]
            .iter()
            .try_for_each(|part| part(self, &mut access))
            .map_err(Trouble::Usage)?;
        Ok(self.loaded.get_or_init(|| access).clone())
    }

    fn tls(&self, access: &mut Access) -> Result<(), String> {
        let password = secret(self.tls_password_file.as_deref(), "SOAPSTONE_TLS_PASSWORD")?;
        let password = password.unwrap_or_default();
        let helped = |cause: String| match cause.ends_with("password") {
            true => format!("{cause}; set SOAPSTONE_TLS_PASSWORD, or give --tls-password-file"),
            false => cause,
        };
        for path in &self.tls_ca {
            access.roots.extend(Access::certificates(&read(path)?, &password).map_err(helped)?);
        }
        let files = self.tls_cert.iter().chain(&self.tls_key).map(|path| read(path));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        if !files.is_empty() {
            access.identity = Some(Access::identity(&files, &password).map_err(helped)?);
        }
        self.tls_server_name.iter().try_for_each(|name| access.set_server_name(name))
    }

    fn proxy(&self, access: &mut Access) -> Result<(), String> {
        let Some(url) = self.proxy.as_ref().filter(|url| !url.is_empty()) else { return Ok(()) };
        let password = secret(self.proxy_password_file.as_deref(), "SOAPSTONE_PROXY_PASSWORD")?;
        let user = self.proxy_user.as_deref().unwrap_or_default();
        access.set_proxy(url, (user, &password.unwrap_or_default()), "").map(drop)
    }

    fn auth(&self, access: &mut Access) -> Result<(), String> {
        let secret = || {
            secret(self.http_secret_file.as_deref(), "SOAPSTONE_HTTP_SECRET")?.ok_or_else(|| {
                let help = "set SOAPSTONE_HTTP_SECRET, or give --http-secret-file";
                format!("logging in needs a password, a token or a client's secret: {help}")
            })
        };
        if let Some(user) = &self.basic {
            access.set_basic(user, &secret()?)?;
        }
        if let Some(user) = &self.ntlm {
            access.set_ntlm("", user, &secret()?);
        }
        if self.bearer {
            access.authorization = Some(Access::bearer(&secret()?)?);
        }
        if let Some((url, id)) = self.oauth2_url.as_ref().zip(self.oauth2_client.as_ref()) {
            access.set_oauth(url, (id, &secret()?), &self.oauth2_param, self.oauth2_in_body)?;
        }
        Ok(())
    }
}
