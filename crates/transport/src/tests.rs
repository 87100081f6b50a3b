//! Our client against a wire's TLS, with keys that are made here.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::Request;
use p12_keystore::{
    Certificate, EncryptionAlgorithm, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use soapstone_source::{Access, Document, Location, WireTls};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::proxy::Proxies;
use crate::{Clients, Jar, listening};

fn file(bytes: impl Into<Vec<u8>>) -> Document {
    Document { location: Location::parse("keys"), bytes: bytes.into(), content_type: None }
}

/// Answers without a length, and hangs up without closing TLS.
async fn serve(tls: &WireTls) -> u16 {
    let acceptor = TlsAcceptor::from(Arc::new(listening(tls).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = acceptor.accept(stream).await else { continue };
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nwelcome").await.unwrap();
            stream.flush().await.unwrap();
        }
    });
    port
}

#[tokio::test]
async fn both_ends_must_be_trusted_and_each_failure_says_what_to_set() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (key, names) = (KeyPair::generate().unwrap(), ["shop.test".into()]);
    let own = CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap();
    let roots = Access::certificates(&file(authority.pem()), "").unwrap();
    let identity = Access::identity(&[file(key.serialize_pem() + &own.pem())], "").unwrap();
    let wire = WireTls { identity, client_roots: roots.clone(), greeted: Arc::default() };
    let port = serve(&wire).await;
    let outcome = async |access: &Access| {
        let request = Request::get(format!("https://127.0.0.1:{port}/")).body(Bytes::new());
        let clients = Clients::new([access.clone().into()].into_iter(), None);
        match clients.send(0, request.unwrap(), Some(Jar::default()), 100).await {
            Ok(answer) => String::from_utf8_lossy(answer.body()).into_owned(),
            Err(failure) => failure.to_string(),
        }
    };

    let mut access = Access::default();
    assert!(outcome(&access).await.contains("`tls.ca`"));
    assert!(wire.greeted.load(Ordering::Relaxed));
    access.roots = roots;
    assert!(outcome(&access).await.contains("`tls.serverName`"));
    access.set_server_name("shop.test").unwrap();
    assert!(outcome(&access).await.contains("`tls.cert`"));

    let (mut store, private) = (KeyStore::new(), PrivateKey::from_der(&key.serialize_der()));
    let chain = [Certificate::from_der(own.der()).unwrap()];
    let chain = PrivateKeyChain::new(vec![1], private.unwrap(), chain);
    store.add_entry("ada", KeyStoreEntry::PrivateKeyChain(chain));
    let legacy = EncryptionAlgorithm::PbeWithShaAnd3KeyTripleDesCbc;
    let writer = store.writer("word").encryption_algorithm(legacy);
    let store = [file(writer.encryption_iterations(1).mac_iterations(1).write().unwrap())];
    assert!(Access::is_private(&store[0]) && !Access::is_private(&file(own.pem())));
    assert!(Access::identity(&store, "other").unwrap_err().contains("this password"));
    access.identity = Some(Access::identity(&store, "word").unwrap());
    assert_eq!(outcome(&access).await, "welcome");
}

#[test]
fn only_a_local_command_has_the_environments_proxy() {
    let mut access = Access::default();
    assert!(matches!(Proxies::of(&access, true), Proxies::Environment));
    assert!(matches!(Proxies::of(&access, false), Proxies::None));
    access.set_proxy("none", ("", ""), "").unwrap();
    assert!(matches!(Proxies::of(&access, true), Proxies::None));
}
