//! The custom operation, beside candle's own operations.

use candle_core::{DType, Device, Result, Tensor};
use interop::candle::BelowMax;

use crate::{BELOW_MAX, X};

#[test]
fn the_example_of_a_custom_operation() -> Result<()> {
    let x = Tensor::from_slice(&X, (2, 3), &Device::Cpu)?;
    assert_eq!(x.apply_op1_no_bwd(&BelowMax)?.flatten_all()?.to_vec1::<f32>()?, BELOW_MAX);
    for x in [x.t()?, x.narrow(1, 1, 2)?, x.get(1)?.broadcast_as((4, 3))?] {
        let expect = x.broadcast_sub(&x.max_keepdim(1)?)?;
        assert_eq!(x.apply_op1_no_bwd(&BelowMax)?.to_vec2::<f32>()?, expect.to_vec2::<f32>()?);
    }
    Ok(())
}

#[test]
fn a_wrong_tensor_is_an_error_of_candle() -> Result<()> {
    for (shape, dtype, expect) in
        [(&[3][..], DType::F32, "`x` has shape [3], but must have rank 2"), (&[1, 3], DType::F64, "unexpected dtype")]
    {
        let error = Tensor::zeros(shape, dtype, &Device::Cpu)?.apply_op1_no_bwd(&BelowMax).unwrap_err().to_string();
        assert!(error.contains(expect), "{error}");
    }
    Ok(())
}
