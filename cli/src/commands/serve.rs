//! `trtfarm serve`.

use std::sync::Arc;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use trtfarm_base::time::Clock;
use trtfarm_coordinator::auth::secrets;
use trtfarm_coordinator::bus::server::{self, NatsServer};
use trtfarm_coordinator::bus::{NatsBus, NatsSettings};
use trtfarm_coordinator::http::tls::{Certificate, TlsListener};
use trtfarm_coordinator::{Coordinator, Parts, http, new_serial};
use trtfarm_core::api::NewToken;
use trtfarm_core::token::TokenRole;
use trtfarm_core::{Code, Context as _, Problem, Result};
use trtfarm_store::backend::UrlSigner;
use trtfarm_store::{Store, backend};
use trtfarm_workflow::variables;

use crate::args::Serve;
use crate::context::Context;
use crate::signals::Signals;

pub async fn run(context: &Context<'_>, signals: &mut Signals, args: &Serve) -> Result<()> {
    super::start_logging(context.ui, &args.logging)?;
    trtfarm_process::keep_private();
    if args.lease.as_secs() < 1 {
        return Err(Problem::input("a lease that short would expire between heartbeats")
            .hint("Give at least 1 second."));
    }
    let listener = listen(args).await?;
    let mut private = None;
    let result = signals.unless_stopped(serve(context, args, listener, &mut private)).await;
    // Requests in flight are simply dropped: a coordinator may be killed at any moment anyway.
    if let Some(nats) = private {
        nats.stop().await;
    }
    match result {
        Err(problem) if problem.code != Code::Interrupted => Err(problem),
        _ => {
            tracing::info!("stopped");
            context.ui.result(&serde_json::json!({}), String::new);
            Ok(())
        }
    }
}

async fn listen(args: &Serve) -> Result<TcpListener> {
    let step = format!("could not listen on {}", args.listen);
    let advice = |problem: Problem| {
        problem.hint("Give --listen a free address and port, such as 127.0.0.1:7878.")
    };
    let found = tokio::net::lookup_host(&args.listen)
        .await
        .or_problem(Code::BadInput, &step)
        .map_err(advice)?;
    let addresses: Vec<_> = found.collect();
    if !args.allow_plain_http
        && args.tls_cert.is_none()
        && addresses.iter().any(|address| !address.ip().is_loopback())
    {
        return Err(Problem::input(format!("on {}, tokens would cross the network in the clear", args.listen))
            .hint("Give --tls-cert and --tls-key, listen on loopback behind a TLS proxy, or pass --allow-plain-http on a network that you trust."));
    }
    TcpListener::bind(&addresses[..]).await.or_problem(Code::BadInput, &step).map_err(advice)
}

async fn serve(
    context: &Context<'_>,
    args: &Serve,
    listener: TcpListener,
    private: &mut Option<NatsServer>,
) -> Result<()> {
    let home = &context.home;
    let clock = Clock::system();
    let files = args.tls_cert.clone().zip(args.tls_key.clone());
    let certificate = files.map(|(chain, key)| Certificate::load(chain, key)).transpose()?;
    let url_signer =
        || UrlSigner::new(args.store.as_deref(), args.bucket_url.as_deref(), variables());
    let url_signer = args.direct_downloads.then(url_signer).transpose()?;
    let urls = match &args.nats {
        Some(urls) => urls,
        None => {
            let program = server::find(args.nats_server.as_deref())?;
            tracing::info!("starting {}", program.display());
            &private.insert(NatsServer::start(program, &home.join("nats")).await?).url
        }
    };
    let backend = match &args.store {
        Some(location) => backend::open(location, variables())?,
        None => backend::directory(&home.join("store"))?,
    };
    let store = Arc::new(Store::new(backend, clock.clone()).with_url_signer(url_signer));
    let nats = NatsSettings {
        urls: urls.clone(),
        authority: args.nats_ca.clone(),
        identity: args.nats_cert.clone().zip(args.nats_key.clone()),
        credentials: args.nats_creds.clone(),
        max_bytes: args.nats_max_bytes,
        replicas: args.nats_replicas.map(usize::from),
        tombstone_lifetime: None,
    };
    let farm_id = store.farm_id(new_serial(&clock)).await?;
    let bus = NatsBus::connect(&nats, &farm_id, clock.clone()).await?;
    let signer = secrets::signing_key(
        &args.signing_key.clone().unwrap_or_else(|| home.join("signing.key")),
    )?;
    let parts = Parts {
        store,
        bus,
        signer,
        clock,
        lease: args.lease,
        add_signing_key: args.add_signing_key,
        quotas: args.quota.clone(),
    };
    let coordinator = Coordinator::for_farm(parts).await?;

    let token_path = home.join("admin.token");
    let admin = NewToken {
        role: TokenRole::Admin,
        label: Some("admin.token".into()),
        scope: Default::default(),
        expires_in_seconds: None,
        max_queued: None,
    };
    let token = secrets::admin_token(&token_path)?;
    coordinator.tokens.register(&token, admin).await?;
    let about_token = match coordinator.auth.authenticate(Some(token), None).await {
        Ok(_) => format!("the admin token is in {}", token_path.display()),
        Err(Problem { code: Code::Unauthorized, .. }) => {
            format!(
                "the token in {} is revoked; delete that file for a new one",
                token_path.display()
            )
        }
        Err(problem) => return Err(problem),
    };
    if let Some(nats) = private {
        let watched = Arc::clone(&coordinator);
        nats.restart_unless(move || watched.is_ready());
    }
    let background = Arc::clone(&coordinator);
    tokio::spawn(async move { background.reconciler.run_for_farm().await });

    let address = listener.local_addr().context("could not read the listening address")?;
    let scheme = if certificate.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{address} ({about_token})");
    let router = http::router(coordinator);
    match certificate {
        Some(certificate) => {
            http::server::serve(TlsListener::new(listener, certificate), router).await
        }
        None => http::server::serve(listener.tap_io(http::server::tune), router).await,
    }
    Ok(())
}
