//! Converts a request's login, client certificate and WS-Security.

use soapstone_author::Yaml;
use soapstone_soap::Element;

use crate::case::{Step, unconverted};
use crate::config::{Config, base_name, slug};
use crate::{Converted, Importer};

type Keys = Vec<(&'static str, Yaml)>;

/// The first of these words that an algorithm's URI holds, as a key's value.
fn algorithm(key: &'static str, uri: &str, words: &[&str]) -> Option<(&'static str, Yaml)> {
    words.iter().find(|word| uri.contains(**word)).map(|word| (key, Yaml::text(*word)))
}

/// By WSS4J's numbers.
fn reference(config: Option<Element<'_>>) -> Option<(&'static str, Yaml)> {
    let name = match &*config.word("keyIdentifierType") {
        "1" if config.word("useSingleCert") == "false" => "chain",
        "1" => "token",
        "3" => "embedded",
        "4" => "ski",
        "8" => "thumbprint",
        _ => "issuer-serial",
    };
    Some(("reference", Yaml::text(name)))
}

/// SoapUI protects the Body unless parts are listed.
fn parts(config: Option<Element<'_>>) -> (&'static str, Yaml) {
    let listed = config.all("signaturePart").chain(config.all("encryptionPart"));
    let names = listed.filter_map(|part| {
        crate::config::entries(&part.text()).into_iter().find(|(key, _)| key == "name")
    });
    let mut parts: Vec<Yaml> = names
        .map(|(_, name)| match &*name {
            "Body" | "Timestamp" | "Signature" => Yaml::text(name.to_lowercase()),
            "UsernameToken" => Yaml::text("username"),
            "BinarySecurityToken" => Yaml::text("certificate"),
            _ => Yaml::Value(format!("header:{name}")),
        })
        .collect();
    parts.extend(parts.is_empty().then(|| Yaml::text("body")));
    ("parts", Yaml::List(parts))
}

impl<'t> Importer<'t> {
    fn plain(&mut self, written: &str) -> Converted<Yaml> {
        let template = self.expand(written)?;
        self.project_wide(&template).map(Yaml::Text)
    }

    fn hidden(&mut self, name: &str, written: &str) -> Converted<Yaml> {
        let template = self.secret(name, written)?;
        self.project_wide(&template).map(Yaml::Text)
    }

    /// A variable for the file of a key store, and one for its password. Keys are never copied, so
    /// the case stops until the user has named the file.
    fn key_store(&mut self, name: &str, password: &str) -> Converted<[Yaml; 2]> {
        let store = self
            .root
            .one("wssContainer")
            .all("crypto")
            .find(|one| base_name(&one.word("source")) == base_name(name));
        let variable = self.variable(
            &crate::properties::Holder::Project,
            &format!("keystore.{}", slug(base_name(name))),
        );
        self.variables.shared.insert(variable.clone(), String::new());
        let reason = format!(
            "it needs the key store `{}`: set `{variable}` to it as PKCS#12 or PEM, and remove this step",
            base_name(name)
        );
        if !self.case.reasons.contains(&reason) {
            self.case.steps.push(Step::Other(unconverted(&reason, "")));
            self.case.reasons.push(reason);
        }
        let password =
            Some(store.raw("password")).filter(|own| !own.is_empty()).unwrap_or(password.into());
        Ok([Yaml::text(format!("${{{variable}}}")), self.hidden("keyPassword", &password)?])
    }

    /// `defaults` are those of the endpoint, and `login` is what its URL holds.
    pub(crate) fn access(
        &mut self,
        request: Element<'t>,
        defaults: Option<Element<'t>>,
        login: Option<(&str, &str)>,
    ) -> Converted<Keys> {
        let credentials = request.one("credentials");
        let profile = self
            .root
            .one("authRepository")
            .into_iter()
            .flat_map(Element::children)
            .find(|one| one.word("name") == credentials.word("selectedAuthProfile"));
        let first =
            |all: [String; 3]| all.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
        let credential =
            |key| first([profile.raw(key), credentials.raw(key), defaults.attr(key).into()]);
        let (user, password) = login.map_or_else(
            || (credential("username"), credential("password")),
            |(user, password)| (user.into(), password.into()),
        );
        let option = |key: &str| {
            first([
                request.attr(key).into(),
                request.setting(&format!("@{key}")),
                defaults.attr(key).into(),
            ])
        };
        let (mut keys, mut security) = (Keys::new(), Keys::new());
        let token = first([
            option("wssPasswordType"),
            request.setting("@wss-password-type"),
            defaults.attr("wssType").into(),
        ]);
        if token.starts_with("Password") && !user.is_empty() {
            security = self.token(&user, &password, &token, [true; 2])?;
        }
        let lifetime =
            first([option("wssTimeToLive"), request.setting("@wss-time-to-live"), String::new()]);
        security.extend(
            lifetime
                .parse::<u32>()
                .ok()
                .filter(|time| *time > 0)
                .map(|time| ("timestamp", Yaml::text(format!("{time}s")))),
        );
        match &*first([profile.word("type"), credentials.word("authType"), String::new()]) {
            kind if kind.starts_with("OAuth 2") => {
                keys.push(("auth", self.oauth(&credentials.word("selectedAuthProfile"))?))
            }
            kind if kind.starts_with("OAuth") || kind.contains("Kerberos") => {
                return Err(format!("a login by {kind} has no counterpart"));
            }
            _ if user.is_empty() => {}
            "No Authorization" if login.is_none() && defaults.attr("username").is_empty() => {}
            // Such credentials are for the token: SoapUI sends them by HTTP only when it is asked.
            "Global HTTP Settings" | "" if token.starts_with("Password") => {}
            kind => {
                let mut login = vec![
                    ("user", self.plain(&user)?),
                    ("password", self.hidden("password", &password)?),
                ];
                let domain = credential("domain");
                let is_ntlm = kind == "NTLM" || !domain.is_empty() && kind != "Preemptive";
                if is_ntlm && !domain.is_empty() {
                    login.push(("domain", self.plain(&domain)?));
                }
                keys.push((
                    "auth",
                    Yaml::map([(if is_ntlm { "ntlm" } else { "basic" }, Yaml::map(login))]),
                ));
            }
        }
        if !option("sslKeystore").is_empty() {
            let [cert, password] = self.key_store(&option("sslKeystore"), "")?;
            keys.push(("tls", Yaml::map([("cert", cert), ("password", password)])));
        }
        let (container, outgoing) = (self.root.one("wssContainer"), option("outgoingWss"));
        if let Some(config) = container.all("outgoing").find(|one| one.title() == outgoing) {
            let own = self.outgoing(config)?;
            security.retain(|(key, _)| own.iter().all(|(other, _)| other != key));
            security.extend(own);
        }
        let mut sides =
            Keys::from_iter((!security.is_empty()).then(|| ("request", Yaml::map(security))));
        let incoming = container.all("incoming").find(|one| one.title() == option("incomingWss"));
        let store = first([
            incoming.attr("decryptCrypto").into(),
            incoming.word("decryptCrypto"),
            String::new(),
        ]);
        if !store.is_empty() {
            let [key, password] = self.key_store(&store, incoming.attr("decryptPassword"))?;
            let decrypt =
                Yaml::map([("key", key), ("password", password), ("optional", Yaml::text("true"))]);
            sides.push(("response", Yaml::map([("decrypt", decrypt)])));
        }
        keys.extend((!sides.is_empty()).then(|| ("security", Yaml::map(sides))));
        Ok(keys)
    }

    fn token(
        &mut self,
        user: &str,
        password: &str,
        kind: &str,
        [nonce, created]: [bool; 2],
    ) -> Converted<Keys> {
        let is_digest = kind.contains("Digest");
        Ok(vec![
            ("username", self.plain(user)?),
            ("password", self.hidden("password", password)?),
            ("passwordType", Yaml::text(if is_digest { "digest" } else { "text" })),
            ("nonce", Yaml::text((nonce || is_digest).to_string())),
            ("created", Yaml::text((created || is_digest).to_string())),
        ])
    }

    fn oauth(&mut self, name: &str) -> Converted<Yaml> {
        let profile = self
            .root
            .one("oAuth2ProfileContainer")
            .all("oAuth2Profile")
            .find(|one| one.word("name") == name);
        if profile.word("oAuth2Flow") != "CLIENT_CREDENTIALS_GRANT" {
            let token = Some(profile.word("accessToken")).filter(|token| !token.is_empty());
            let token = token
                .ok_or("of OAuth 2, only client credentials and a saved token are converted")?;
            return Ok(Yaml::map([("bearer", self.hidden("accessToken", &token)?)]));
        }
        let (url, variable) = (
            self.fixed(&profile.word("accessTokenURI"))?,
            self.variable(&crate::properties::Holder::Project, &format!("loginUrl.{name}")),
        );
        self.variables.shared.insert(variable.clone(), Yaml::verbatim(&url));
        let keys = [
            ("tokenUrl", Yaml::text(format!("${{{variable}}}"))),
            ("clientId", self.plain(&profile.word("clientID"))?),
            ("clientSecret", self.hidden("clientSecret", &profile.word("clientSecret"))?),
            ("scope", self.plain(&profile.word("scope"))?),
        ];
        Ok(Yaml::map([("oauth2", Yaml::map(keys))]))
    }

    fn outgoing(&mut self, outgoing: Element<'t>) -> Converted<Keys> {
        let mut keys =
            vec![("mustUnderstand", Yaml::text(outgoing.says("mustUnderstand").to_string()))];
        if !outgoing.attr("actor").is_empty() {
            keys.push(("actor", self.plain(outgoing.attr("actor"))?));
        }
        for entry in outgoing.all("entry") {
            let config = entry.one("configuration");
            let own = |key| {
                if outgoing.attr(key).is_empty() || !entry.attr(key).is_empty() {
                    entry.attr(key)
                } else {
                    outgoing.attr(key)
                }
            };
            let hashes = ["sha1", "sha256", "sha384", "sha512"];
            match entry.attr("type") {
                "Username" => {
                    let has = ["addNonce", "addCreated"].map(|key| config.word(key) != "false");
                    keys.extend(self.token(
                        own("username"),
                        own("password"),
                        &config.word("passwordType"),
                        has,
                    )?);
                }
                "Timestamp" => {
                    let time =
                        config.word("timeToLive").parse::<u32>().ok().filter(|time| *time > 0);
                    keys.push((
                        "timestamp",
                        Yaml::text(time.map_or("true".into(), |time| format!("{time}s"))),
                    ));
                }
                "Signature" => {
                    let [key, password] =
                        self.key_store(&config.word("crypto"), own("password"))?;
                    let mut sign = vec![("key", key), ("password", password), parts(config)];
                    sign.extend(
                        algorithm("algorithm", &config.word("signatureAlgorithm"), &hashes)
                            .or(Some(("algorithm", Yaml::text("sha1")))),
                    );
                    sign.extend(
                        algorithm("digest", &config.word("digestAlgorithm"), &hashes)
                            .into_iter()
                            .chain(reference(config)),
                    );
                    keys.push(("sign", Yaml::map(sign)));
                }
                "Encryption" => {
                    let [cert, password] =
                        self.key_store(&config.word("crypto"), own("password"))?;
                    let ciphers = [
                        "aes128-cbc",
                        "aes192-cbc",
                        "aes256-cbc",
                        "aes128-gcm",
                        "aes192-gcm",
                        "aes256-gcm",
                        "tripledes-cbc",
                    ];
                    let mut encrypt = vec![("cert", cert), ("password", password), parts(config)];
                    encrypt.extend(
                        algorithm("algorithm", &config.word("symmetricEncAlgorithm"), &ciphers)
                            .or(Some(("algorithm", Yaml::text(ciphers[0])))),
                    );
                    encrypt.extend(
                        algorithm(
                            "keyTransport",
                            &config.word("encKeyTransport"),
                            &["rsa-1_5", "rsa-oaep"],
                        )
                        .into_iter()
                        .chain(reference(config)),
                    );
                    keys.push(("encrypt", Yaml::map(encrypt)));
                }
                kind => return Err(format!("its WS-Security entry `{kind}` is not converted")),
            }
        }
        match keys
            .iter()
            .enumerate()
            .find(|(at, (key, _))| keys[..*at].iter().any(|(other, _)| other == key))
        {
            Some(_) => Err("its WS-Security has two entries of one type".into()),
            None => Ok(keys),
        }
    }
}
