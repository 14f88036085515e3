//! Runs two kernels on a browser's WebGPU, for `index.html`. docs/browser.md says how to build it.

#![cfg(target_family = "wasm")]

mod kernels;

use tilekiln::{Device, Tensor};
use wasm_bindgen::prelude::*;

/// What the page shows.
#[wasm_bindgen(getter_with_clone)]
pub struct Assignment {
    /// The device, and the code that ran on it.
    pub ran: String,
    /// A row for each point, of its squared distances to the centres.
    pub squares: Vec<f32>,
    /// A row for each point, of the centres' shares in it.
    pub shares: Vec<f32>,
}

/// Assigns points of the plane to centres. Both are lists of x and y in turn.
#[wasm_bindgen]
pub async fn assign(points: Vec<f32>, centres: Vec<f32>) -> Result<Assignment, JsError> {
    let device = Device::best_async().await?;
    let points = Tensor::from_slice(&device, [points.len() / 2, 2], &points)?;
    let centres = Tensor::from_slice(&device, [centres.len() / 2, 2], &centres)?;
    let shape = [points.shape()[0], centres.shape()[0]];
    let (mut squares, mut shares) = (Tensor::zeros(&device, shape)?, Tensor::zeros(&device, shape)?);
    kernels::distances(&points, &centres, &mut squares)?;
    kernels::shares(&squares, &mut shares)?;
    let artifact = device.last_launch().map(|launch| launch.artifact()).unwrap_or_default();
    Ok(Assignment {
        ran: format!("{device}, {artifact}"),
        squares: squares.to_vec_async().await?,
        shares: shares.to_vec_async().await?,
    })
}
