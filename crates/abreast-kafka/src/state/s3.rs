//! Snapshots in a bucket of S3, or of a server like it. The environment's `AWS_…` variables say how to get there.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;

use super::Vault;

/// For how long a request is tried again: the first, and any other.
const AT_START: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(120);

const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: Key,
    runtime: Runtime,
    /// A server may quote them in its errors.
    credentials: Vec<String>,
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Bucket").field(&self.prefix).finish()
    }
}

impl Bucket {
    /// Fails if the bucket cannot be listed.
    pub fn open(url: &str) -> io::Result<Self> {
        let place = url.trim_start_matches("s3://");
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(name);
        let value = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
        let credentials =
            [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::SecretAccessKey, AmazonS3ConfigKey::Token]
                .map(value);
        if [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint]
            .into_iter()
            .filter_map(value)
            .any(|endpoint| endpoint.starts_with("http://"))
        {
            builder = builder.with_allow_http(true);
        }
        let store = |retry_timeout| {
            let retry = RetryConfig { retry_timeout, max_retries: 1_000, ..RetryConfig::default() };
            builder.clone().with_retry(retry).build().map(Arc::new).map_err(io::Error::other)
        };
        let bucket = Bucket {
            store: store(AT_START)?,
            prefix: Key::parse(prefix).map_err(io::Error::other)?,
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
            credentials: credentials.into_iter().flatten().collect(),
        };
        bucket.list("")?;
        Ok(Bucket { store: store(PATIENCE)?, ..bucket })
    }

    fn key(&self, path: &str) -> Key {
        self.prefix.parts().chain(Key::from(path).parts()).collect()
    }

    fn run<T>(&self, request: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(request).map_err(|cause| {
            let scrubbed = self
                .credentials
                .iter()
                .fold(cause.to_string(), |text, secret| text.replace(secret, "[hidden]"));
            io::Error::new(cause.kind(), scrubbed)
        })
    }
}

impl Vault for Bucket {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let listing =
            self.run(async { Ok(self.store.list_with_delimiter(Some(&self.key(folder))).await?) })?;
        let keys = listing.objects.iter().map(|object| &object.location).chain(&listing.common_prefixes);
        Ok(keys.filter_map(Key::filename).map(String::from).collect())
    }

    fn put(&self, path: &str, file: &Path) -> io::Result<()> {
        let (mut file, mut chunk) = (File::open(file)?, vec![0; CHUNK_BYTES]);
        self.run(async {
            let mut object = BufWriter::new(Arc::clone(&self.store), self.key(path)).with_max_concurrency(2);
            loop {
                match file.read(&mut chunk)? {
                    0 => return object.shutdown().await,
                    read => object.write_all(&chunk[..read]).await?,
                }
            }
        })
    }

    fn put_new(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.run(async {
            match self.store.put_opts(&self.key(path), bytes.to_vec().into(), PutMode::Create.into()).await {
                Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
                Err(cause) => Err(cause.into()),
            }
        })
    }

    fn get(&self, path: &str, file: &Path) -> io::Result<()> {
        self.run(async {
            let (mut chunks, mut file) =
                (self.store.get(&self.key(path)).await?.into_stream(), File::create(file)?);
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk)?;
            }
            Ok(())
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.run(async {
            match self.store.delete(&self.key(path)).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(cause) => Err(cause.into()),
            }
        })
    }
}
