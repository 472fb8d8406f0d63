use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use async_trait::async_trait;
use forgegate_core::transport::{Request, Response, Transport};
use forgegate_core::{Context, Result};
use parking_lot::Mutex;

use crate::Answer;

/// Stands between the engine and the service, to see what is sent, and to refuse it as a proxy would.
pub(super) struct Wire {
    service: Arc<dyn Transport>,
    requests: AtomicUsize,
    bodies: Mutex<Vec<String>>,
    is_refusing: AtomicBool,
}

impl Wire {
    pub(super) fn new(service: Arc<dyn Transport>) -> Self {
        Self { service, requests: AtomicUsize::new(0), bodies: Mutex::default(), is_refusing: AtomicBool::new(false) }
    }

    pub(super) fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }

    /// How many requests reached the service with `text` in their body.
    pub(super) fn deliveries_of(&self, text: &str) -> usize {
        self.bodies.lock().iter().filter(|body| body.contains(text)).count()
    }

    pub(super) fn set_refusing(&self, is_refusing: bool) {
        self.is_refusing.store(is_refusing, Ordering::Relaxed);
    }
}

#[async_trait]
impl Transport for Wire {
    async fn send(&self, context: &Context, request: Request) -> Result<Response> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        if self.is_refusing.load(Ordering::Relaxed) {
            return Ok(Answer::text(429, "Too Many Requests").with_header("retry-after", 5).response);
        }
        self.bodies.lock().extend(request.body.as_bytes().map(|body| String::from_utf8_lossy(body).into_owned()));
        self.service.send(context, request).await
    }
}
