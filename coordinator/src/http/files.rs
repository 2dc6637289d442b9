//! Routes that move files in and out.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, VARY,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Deserialize;
use trtfarm_core::api::{Locations, OfferedFile, Upload};
use trtfarm_core::file::FileIndex;
use trtfarm_core::name::Namespace;
use trtfarm_core::{Code, Digest, Problem};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::body::Body;
use super::extract::{Path, Query, Reply};
use super::{Farm, Routes};
use crate::Coordinator;
use crate::auth::Caller;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(upload))
        .routes(routes!(put_chunk))
        .routes(routes!(get_file))
        .routes(routes!(get_index))
        .routes(routes!(get_locations))
        .routes(routes!(get_chunk))
}

async fn readable(
    farm: &Coordinator,
    caller: &Caller,
    namespace: &Namespace,
    file: Digest,
) -> Reply<Arc<FileIndex>> {
    farm.auth.allow_read(caller, namespace, file).await?;
    Ok(farm.files.index(namespace, file).await?)
}

/// Streams a whole file. A damaged chunk cuts the answer short of its stated length.
pub async fn whole_file(
    farm: &Coordinator,
    caller: &Caller,
    namespace: &Namespace,
    file: Digest,
) -> Reply<Response> {
    let index = readable(farm, caller, namespace, file).await?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, index.file.size.to_string()),
        (ETAG, format!("\"{file}\"")),
    ];
    Ok((headers, axum::body::Body::from_stream(farm.files.read(namespace, &index))).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Round {
    /// Every chunk that was missing has been put. It only saves time.
    sent: Option<bool>,
}

/// Store a file
///
/// Post its chunk list, put the chunks that are missing, and post the list again until it is complete.
#[utoipa::path(post, path = "/v1/namespaces/{namespace}/uploads", params(("namespace" = Namespace, Path), Round), request_body = FileIndex, responses((status = 200, body = Upload)))]
async fn upload(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path(namespace): Path<Namespace>,
    Query(round): Query<Round>,
    mut body: Body,
) -> Reply<Json<Upload>> {
    caller.allow_upload(&namespace)?;
    let index: FileIndex = body.json().await?;
    // Any other token that may import a file may read all of the namespace anyway.
    let uploader = caller.token_id().filter(|_| !caller.scope.has_all_of(&namespace));
    let sizes: HashMap<Digest, u64> = index.chunks.iter().map(|it| (it.sha256, it.size)).collect();
    let has_sent = round.sent == Some(true);
    let upload = farm.files.upload(namespace.clone(), index, has_sent, uploader).await?;
    if !upload.missing.is_empty() {
        let lacking = upload.missing.iter().map(|chunk| sizes[chunk]).sum();
        check_room(&farm, &caller, &namespace, lacking).await?;
    }
    Ok(Json(upload))
}

/// What an agent has built is always taken, since that work is done.
async fn check_room(
    farm: &Coordinator,
    caller: &Caller,
    namespace: &Namespace,
    bytes: u64,
) -> Reply<()> {
    if caller.ticket().is_err() {
        farm.quotas.check(namespace, bytes).await?;
    }
    Ok(())
}

/// Store a chunk
#[utoipa::path(
    put,
    path = "/v1/namespaces/{namespace}/chunks/{chunk}",
    params(("namespace" = Namespace, Path), ("chunk" = Digest, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = 204))
)]
async fn put_chunk(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path((namespace, chunk)): Path<(Namespace, Digest)>,
    mut body: Body,
) -> Reply<StatusCode> {
    caller.allow_upload(&namespace)?;
    let _permit = farm.files.transit.enter().await;
    let bytes = body.bytes().await?;
    let size = bytes.len() as u64;
    check_room(&farm, &caller, &namespace, size).await?;
    farm.files.put_chunk(&namespace, chunk, bytes).await?;
    farm.quotas.add(&namespace, size).await;
    Ok(StatusCode::NO_CONTENT)
}

/// Download a whole file
#[utoipa::path(
    get,
    path = "/v1/namespaces/{namespace}/files/{file}",
    params(("namespace" = Namespace, Path), ("file" = Digest, Path)),
    responses((status = 200, content_type = "application/octet-stream"))
)]
async fn get_file(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path((namespace, file)): Path<(Namespace, Digest)>,
) -> Reply<Response> {
    whole_file(&farm, &caller, &namespace, file).await
}

/// List a file's chunks
#[utoipa::path(
    get,
    path = "/v1/namespaces/{namespace}/files/{file}/index",
    params(("namespace" = Namespace, Path), ("file" = Digest, Path)),
    responses((status = 200, body = OfferedFile))
)]
async fn get_index(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path((namespace, file)): Path<(Namespace, Digest)>,
) -> Reply<Json<OfferedFile>> {
    let index = FileIndex::clone(&*readable(&farm, &caller, &namespace, file).await?);
    Ok(Json(OfferedFile { index, direct: farm.store.signs_urls() }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Start {
    /// The position of the first chunk, from 0.
    from: Option<usize>,
}

/// Locate a file's chunks in the bucket
///
/// Gives up to 1,024 URLs, which work for 15 minutes. It needs `serve --direct-downloads`.
#[utoipa::path(
    get, path = "/v1/namespaces/{namespace}/files/{file}/locations",
    params(("namespace" = Namespace, Path), ("file" = Digest, Path), Start),
    responses((status = 200, body = Locations))
)]
async fn get_locations(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path((namespace, file)): Path<(Namespace, Digest)>,
    Query(start): Query<Start>,
) -> Reply<impl IntoResponse> {
    let index = readable(&farm, &caller, &namespace, file).await?;
    let locations = farm.files.locate(&namespace, &index, start.from.unwrap_or(0)).await?;
    Ok(([(CACHE_CONTROL, "no-store")], Json(locations)))
}

/// Download one chunk of a file
///
/// With `Accept-Encoding: zstd`, it is compressed where that pays.
#[utoipa::path(
    get,
    path = "/v1/namespaces/{namespace}/files/{file}/chunks/{chunk}",
    params(("namespace" = Namespace, Path), ("file" = Digest, Path), ("chunk" = Digest, Path)),
    responses((status = 200, content_type = "application/octet-stream"))
)]
async fn get_chunk(
    State(farm): Farm,
    caller: Extension<Caller>,
    Path((namespace, file, chunk)): Path<(Namespace, Digest, Digest)>,
    headers: HeaderMap,
) -> Reply<impl IntoResponse> {
    if !readable(&farm, &caller, &namespace, file)
        .await?
        .chunks
        .iter()
        .any(|known| known.sha256 == chunk)
    {
        return Err(
            Problem::new(Code::NotFound, format!("file {file} has no chunk {chunk}")).into()
        );
    }
    let permit = farm.files.transit.enter().await;
    let bytes = farm.files.chunk(&namespace, chunk).await?;
    let packed =
        if takes_zstd(&headers) { farm.files.transit.pack(bytes.clone()).await } else { None };
    // A shared cache would serve it without a token, unless its operator sees to that.
    let lasting =
        [(CACHE_CONTROL, "private, max-age=31536000, immutable"), (VARY, "accept-encoding")];
    let encoding = packed.is_some().then_some([(CONTENT_ENCODING, "zstd")]);
    Ok((lasting, encoding, permit.hold(packed.unwrap_or(bytes))))
}

fn takes_zstd(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|coding| {
        let (name, weight) = coding.split_once(";").unwrap_or((coding, ""));
        name.trim().eq_ignore_ascii_case("zstd")
            && weight.trim().trim_start_matches("q=").parse() != Ok(0.0)
    })
}
