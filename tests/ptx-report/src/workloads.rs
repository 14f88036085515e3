//! The kernels that are measured, and the least traffic that their tilings need.

/// The lanes of a tile along the axis of each name.
type Tile<'a> = &'a dyn Fn(&str) -> u64;

/// A kernel at one size.
pub struct Workload {
    pub name: &'static str,
    /// Its IR.
    pub text: String,
    pub dims: &'static [(&'static str, i64)],
    /// The lowest capability at which its dots should run on tensor cores.
    pub cores: Option<u32>,
    /// Whether its dots have factors of 16 bits, which sm_90a must load by TMA and multiply by wgmma.
    pub halves: bool,
    /// The bytes that must move if each workgroup moves each element that it needs once, given the tile's sizes.
    pub least: Box<dyn Fn(Tile) -> u64>,
}

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../../../compiler/ir/tests/fixtures/", $name, ".tile"))
    };
}

/// A matmul of 256 x 256 x 256 whose operands and result have elements of these sizes.
fn matmul(name: &'static str, text: String, [operand, result]: [u64; 2], cores: Option<u32>) -> Workload {
    let least = move |tile: Tile| 256 * 256 * (operand * (256 / tile("n") + 256 / tile("m")) + result);
    Workload {
        name,
        text,
        dims: &[("M", 256), ("K", 256), ("N", 256)],
        cores,
        halves: operand == 2,
        least: Box::new(least),
    }
}

/// The quickstart's `linear_gelu` with tensors of f16, and f32 in between.
fn linear_gelu() -> Workload {
    let text = fixture!("linear_gelu")
        .replace("&f32", "&f16")
        .replace("&mut f32", "&mut f16")
        .replace("%bias = load bias[n]", "%narrow = load bias[n]; %bias: f32 = cast %narrow")
        .replace("store y[m, n] = %gelu", "%rounded: f16 = cast %gelu; store y[m, n] = %rounded");
    let product = matmul("linear_gelu f16", text, [2, 2], Some(75));
    Workload { least: Box::new(move |tile| (product.least)(tile) + 2 * 256 * (256 / tile("m"))), ..product }
}

/// One head of 256 queries, in f16 or in f32.
fn attention(name: &'static str, depth: u64, half: bool) -> Workload {
    let least = move |tile: Tile| {
        let keys: u64 = (1..=256 / tile("i")).map(|number| number * tile("i")).sum();
        (if half { 2 } else { 4 }) * depth * (2 * 256 + 2 * keys)
    };
    let text = if half { fixture!("attention_f16") } else { fixture!("attention") }.replace("64", &depth.to_string());
    Workload {
        name,
        text,
        dims: &[("H", 1), ("S", 256)],
        cores: half.then_some(75),
        halves: half,
        least: Box::new(least),
    }
}

/// Every workload.
pub fn all() -> Vec<Workload> {
    let half = fixture!("matmul_f16");
    let bytes = half.replace("f16[K, N]", "f16[N, K]").replace("b[k, n]", "b[n, k]").replace("&f16", "&i8");
    vec![
        matmul("matmul f16", half.into(), [2, 2], Some(75)),
        matmul("matmul bf16", half.replace("f16", "bf16"), [2, 2], Some(80)),
        matmul("matmul i8, b transposed", bytes.replace("f16", "i32").replace("0.0", "0"), [1, 4], Some(75)),
        matmul("matmul tf32", fixture!("matmul").replace("dot", "dot_tf32"), [4, 4], Some(80)),
        matmul("matmul f32", fixture!("matmul").into(), [4, 4], None),
        linear_gelu(),
        attention("attention f16, D = 64", 64, true),
        attention("attention f16, D = 128", 128, true),
        attention("attention f32, D = 64", 64, false),
        Workload {
            name: "softmax, 1024 columns",
            text: fixture!("softmax").into(),
            dims: &[("R", 8), ("C", 1024)],
            cores: None,
            halves: false,
            least: Box::new(|_| 2 * 4 * 8 * 1024),
        },
        Workload {
            name: "softmax, 4096 columns",
            text: fixture!("softmax").into(),
            dims: &[("R", 8), ("C", 4096)],
            cores: None,
            halves: false,
            least: Box::new(|_| 2 * 4 * 8 * 4096),
        },
        Workload {
            name: "bias_gelu",
            text: fixture!("bias_gelu").into(),
            dims: &[("M", 16), ("N", 1024)],
            cores: None,
            halves: false,
            least: Box::new(|tile| 4 * 1024 * (2 * 16 + 16 / tile("m"))),
        },
    ]
}
