//! A PTX simulator that checks what a GPU would let pass.
