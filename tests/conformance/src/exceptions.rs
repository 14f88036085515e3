//! The one list of cases that a lane does not run. `lane_parity` holds each entry to what it declares.

use tilekiln_lanes::parity::Exception;

pub const EXCEPTIONS: &[Exception] = &[
    Exception {
        lanes: &["reference", "cuda", "qemu", "pairs"],
        cases: &["rows::r09_a_tensor_over_2_gib", "rows::r37_a_tensor_over_128_mib"],
        pairs: 8 * 2,
        fails_with: None,
        reason: "such tensors take minutes to interpret, simulate or emulate",
    },
    Exception {
        lanes: &["cuda", "qemu", "pairs"],
        cases: &["rows::r09_rows_2_gib_apart"],
        pairs: 5,
        fails_with: None,
        reason: "the simulator and the emulator touch every byte of a tensor",
    },
];
