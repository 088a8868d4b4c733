//! The functions behind `f64::sin` and its kind. `compiler_builtins` has the exact ones, such as `floor` and `sqrt`.

macro_rules! export {
    ($parameters:tt: $($double:ident $single:ident),*) => {$(
        export!(@one $double $parameters f64);
        export!(@one $single $parameters f32);
    )*};
    (@one $name:ident ($($parameter:ident),*) $float:ty) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $float),*) -> $float {
            libm::$name($($parameter),*)
        }
    };
}

export!((x): sin sinf, cos cosf, tan tanf, asin asinf, acos acosf, atan atanf);
export!((x): sinh sinhf, cosh coshf, tanh tanhf, asinh asinhf, acosh acoshf, atanh atanhf);
export!((x): exp expf, exp2 exp2f, exp10 exp10f, expm1 expm1f, log logf, log2 log2f, log10 log10f, log1p log1pf);
export!((x): erf erff, erfc erfcf, tgamma tgammaf);
export!((x, y): pow powf, atan2 atan2f, hypot hypotf);

/// Functions with an integer or a second result. The optimiser makes calls of `sincos` and `ldexp` from others.
macro_rules! export_mixed {
    ($float:ty: $sincos:ident $ldexp:ident $lgamma:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $sincos(x: $float, sine: super::c::Out<$float>, cosine: super::c::Out<$float>) {
            let both = libm::$sincos(x);
            sine.write(both.0);
            cosine.write(both.1);
        }

        #[unsafe(no_mangle)]
        extern "C" fn $ldexp(x: $float, exponent: libc::c_int) -> $float {
            libm::$ldexp(x, exponent)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $lgamma(x: $float, sign: super::c::Out<libc::c_int>) -> $float {
            let both = libm::$lgamma(x);
            sign.write(both.1);
            both.0
        }
    };
}

export_mixed!(f64: sincos ldexp lgamma_r);
export_mixed!(f32: sincosf ldexpf lgammaf_r);
