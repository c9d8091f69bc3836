// Written by tools/fit_polynomials.py. Polynomials start at their constant term.
#pragma once

#include <array>

#include "passes/math/series.h"

namespace lanewise::passes::math {

// clang-format off
/// ln 2. The first piece is short, so that its product with an exponent is exact.
inline constexpr std::array kLn232{
    0x1.62e4p-1, 0x1.7f7d1cp-20};
inline constexpr std::array kLn264{
    0x1.62e42fefa3p-1, 0x1.3de6af278ece6p-42};
inline constexpr Series kLn2{kLn232, kLn264};

/// log10 2. The first piece is short, so that its product with an exponent is exact.
inline constexpr std::array kLog10Of232{
    0x1.344p-2, 0x1.3509f6p-18};
inline constexpr std::array kLog10Of264{
    0x1.34413509f7p-2, 0x1.3fde623e2566bp-43};
inline constexpr Series kLog10Of2{kLog10Of232, kLog10Of264};

/// pi / 2. The Float32 pieces need FMA; the Float64 ones leave 20 bits for a multiplier.
inline constexpr std::array kQuarterTurn32{
    0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48};
inline constexpr std::array kQuarterTurn64{
    0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};
inline constexpr Series kQuarterTurn{kQuarterTurn32, kQuarterTurn64};

/// 2^200 * 2 / pi, 24 bits at a time. The factor keeps the last pieces normal.
inline constexpr std::array kQuartersPerRadian{
    0x1.45f306p+199, 0x1.b9391p+174, 0x1.529fcp+148, 0x1.3abe88p+125, 0x1.ea69bap+103,
    0x1.81b6c4p+79, 0x1.2b3278p+55, 0x1.0e4104p+30, 0x1.fca2c6p+7, 0x1.57bd76p-17, 0x1.8ac36ep-41,
    0x1.2371dp-67, 0x1.093748p-90, 0x1.c00c92p-113, 0x1.775048p-139, 0x1.a32438p-161,
    0x1.fc3bd6p-185, 0x1.cb129p-212, 0x1.4e7ddp-233, 0x1.046beap-257, 0x1.75da2p-283,
    0x1.09d338p-305, 0x1.c09adp-330, 0x1.7df904p-354, 0x1.cc8ebp-379, 0x1.cc1a98p-403,
    0x1.cfa4ep-427, 0x1.08bf16p-449, 0x1.7bf25p-473, 0x1.d8ffcp-499, 0x1.2fffbcp-521,
    0x1.6603cp-550, 0x1.de5e22p-569, 0x1.16b414p-593, 0x1.b47db4p-618, 0x1.b3f678p-643,
    0x1.3e5848p-667, 0x1.6e9e8cp-689, 0x1.fb34fp-715, 0x1.7fa8b4p-738, 0x1.d49ee8p-762,
    0x1.8fd7cap-785, 0x1.e2f67ap-809, 0x1.ce7dcp-838, 0x1.14a524p-857, 0x1.d4d7f6p-881,
    0x1.7ec47cp-906, 0x1.1aba1p-929};

/// e^x, to within 2^-23.1 and 2^-56.0.
inline constexpr std::array kExp32{
    0x1p+0, 0x1.fffff6p-1, 0x1.fffdd2p-2, 0x1.555ab6p-3, 0x1.573552p-5, 0x1.0f7022p-7};
inline constexpr std::array kExp64{
    0x1p+0, 0x1p+0, 0x1.000000000000ap-1, 0x1.555555555551p-3, 0x1.555555555086dp-5,
    0x1.11111111250a7p-7, 0x1.6c16c1842a2dp-10, 0x1.a01a0157a2afap-13, 0x1.a01999ce2d976p-16,
    0x1.71de6cf0aca08p-19, 0x1.28ade44eee782p-22, 0x1.af171588b15d4p-26};
inline constexpr Series kExp{kExp32, kExp64};

/// e^x, to within 2^-28.2 and 2^-60.8.
inline constexpr std::array kPreciseExp32{
    0x1p+0, 0x1p+0, 0x1.fffffcp-2, 0x1.555494p-3, 0x1.555888p-5, 0x1.12384cp-7, 0x1.6a7876p-10};
inline constexpr std::array kPreciseExp64{
    0x1p+0, 0x1p+0, 0x1p-1, 0x1.555555555555ap-3, 0x1.5555555555522p-5, 0x1.111111110f24dp-7,
    0x1.6c16c16c303e2p-10, 0x1.a01a01b167e48p-13, 0x1.a01a011c2ee75p-16, 0x1.71ddf55fb7ccap-19,
    0x1.27e6186caa956p-22, 0x1.af62495ca0156p-26, 0x1.1d62bab42a6c4p-29};
inline constexpr Series kPreciseExp{kPreciseExp32, kPreciseExp64};

/// 2^x, to within 2^-23.0 and 2^-57.2.
inline constexpr std::array kExp232{
    0x1p+0, 0x1.62e42ap-1, 0x1.ebf9c2p-3, 0x1.c6b614p-5, 0x1.3cee46p-7, 0x1.5cbbfp-10};
inline constexpr std::array kExp264{
    0x1p+0, 0x1.62e42fefa39efp-1, 0x1.ebfbdff82c59cp-3, 0x1.c6b08d704a0d5p-5,
    0x1.3b2ab6fba1268p-7, 0x1.5d87fe78b3a49p-10, 0x1.4309130bdc1b3p-13, 0x1.ffcbfbf8a30ap-17,
    0x1.62bfce5235d1ep-20, 0x1.b5260e5574871p-24, 0x1.e610b84dd3abdp-28, 0x1.e80d35505cd68p-32};
inline constexpr Series kExp2{kExp232, kExp264};

/// x coth x in x^2, to within 2^-28.8 and 2^-60.0.
inline constexpr std::array kCoth32{
    0x1p+0, 0x1.55551ep-2, -0x1.6aa362p-6};
inline constexpr std::array kCoth64{
    0x1p+0, 0x1.555555555553ep-2, -0x1.6c16c16bebb95p-6, 0x1.1566aaf1eb682p-9,
    -0x1.bbd41b11667adp-13, 0x1.6375f28f7803ap-16};
inline constexpr Series kCoth{kCoth32, kCoth64};

/// sinh(x) / x in x^2, to within 2^-25.3 and 2^-61.8.
inline constexpr std::array kSinh32{
    0x1p+0, 0x1.555598p-3, 0x1.10f76p-7, 0x1.ab428ap-13};
inline constexpr std::array kSinh64{
    0x1p+0, 0x1.5555555555556p-3, 0x1.111111111101ep-7, 0x1.a01a01a03726ap-13,
    0x1.71de3a3b069cap-19, 0x1.ae646ff53fc24p-26, 0x1.6116f47c1faa9p-33, 0x1.b5c8a94871d08p-41};
inline constexpr Series kSinh{kSinh32, kSinh64};

/// 2 atanh(x) / x in x^2, to within 2^-30.2 and 2^-59.5.
inline constexpr std::array kLog32{
    0x1p+1, 0x1.55557ap-1, 0x1.995ed8p-2, 0x1.31e03cp-2};
inline constexpr std::array kLog64{
    0x1p+1, 0x1.5555555555592p-1, 0x1.999999997ff4cp-2, 0x1.24924941dd515p-2,
    0x1.c71c5217ffc65p-3, 0x1.74663c2464fb4p-3, 0x1.39a1fd070090bp-3, 0x1.2f02f3005417ap-3};
inline constexpr Series kLog{kLog32, kLog64};

/// 2 atanh(x) / x in x^2, to within 2^-73.5.
inline constexpr std::array kPreciseLog64{
    0x1p+1, 0x1.5555555555555p-1, 0x1.9999999999996p-2, 0x1.2492492492f5p-2, 0x1.c71c71c596bb9p-3,
    0x1.745d18293ea2ap-3, 0x1.3b1364cfe54c4p-3, 0x1.11206e309d12ap-3, 0x1.de3d97c1af8a5p-4,
    0x1.eac484832ef3bp-4};
inline constexpr Series kPreciseLog{{}, kPreciseLog64};

/// sin(x) / x in x^2, to within 2^-27.8 and 2^-57.9.
inline constexpr std::array kSin32{
    0x1p+0, -0x1.555544p-3, 0x1.1106c6p-7, -0x1.991c28p-13};
inline constexpr std::array kSin64{
    0x1p+0, -0x1.5555555555548p-3, 0x1.111111110f73p-7, -0x1.a01a019be9218p-13,
    0x1.71de35552b47ep-19, -0x1.ae5e4b83baeaap-26, 0x1.5d8b557e8100fp-33};
inline constexpr Series kSin{kSin32, kSin64};

/// cos x in x^2, to within 2^-24.5 and 2^-63.9.
inline constexpr std::array kCos32{
    0x1p+0, -0x1.ffffaep-2, 0x1.553d96p-5, -0x1.64261p-10};
inline constexpr std::array kCos64{
    0x1p+0, -0x1p-1, 0x1.555555555554bp-5, -0x1.6c16c16c15014p-10, 0x1.a01a019c8ef72p-16,
    -0x1.27e4f7f1631b8p-22, 0x1.1ee9dba8222fcp-29, -0x1.8fa66d0e72794p-37};
inline constexpr Series kCos{kCos32, kCos64};

/// x cot x in x^2, to within 2^-27.2 and 2^-57.2.
inline constexpr std::array kCot32{
    0x1p+0, -0x1.555542p-2, -0x1.6c2912p-6, -0x1.12bb08p-9, -0x1.048d46p-12};
inline constexpr std::array kCot64{
    0x1p+0, -0x1.555555555556bp-2, -0x1.6c16c16c1164fp-6, -0x1.1566abc3bafcfp-9,
    -0x1.bbd776be8ebfbp-13, -0x1.66a969f8a0b6p-16, -0x1.2272bcbeaf498p-19, -0x1.d8c4254f5ac64p-23,
    -0x1.6938a2ddafc5fp-26, -0x1.aa8585173c5ccp-29};
inline constexpr Series kCot{kCot32, kCot64};

/// asin(x) / x in x^2, to within 2^-27.6 and 2^-55.9.
inline constexpr std::array kAsin32{
    0x1p+0, 0x1.5555c8p-3, 0x1.330204p-4, 0x1.747bb8p-5, 0x1.8c3e5p-6, 0x1.595c6p-5};
inline constexpr std::array kAsin64{
    0x1p+0, 0x1.555555555539p-3, 0x1.333333336e837p-4, 0x1.6db6db4277cb5p-5, 0x1.f1c72c3a00461p-6,
    0x1.6e89f423c1b51p-6, 0x1.1c6be381332f4p-6, 0x1.c6fd9a06de071p-7, 0x1.8ec4118cc616fp-7,
    0x1.abc586a8a1ee7p-8, 0x1.3ffbad65b5e18p-6, -0x1.09de8ec33f60dp-6, 0x1.0571735b1c095p-5};
inline constexpr Series kAsin{kAsin32, kAsin64};

/// atan(x) / x in x^2, to within 2^-25.8 and 2^-57.6.
inline constexpr std::array kAtan32{
    0x1p+0, -0x1.5554dcp-2, 0x1.9978ecp-3, -0x1.230a9cp-3, 0x1.b4df4p-4, -0x1.3552c4p-4,
    0x1.61f4e6p-5, -0x1.0c2182p-6, 0x1.7ebde6p-9};
inline constexpr std::array kAtan64{
    0x1p+0, -0x1.5555555555526p-2, 0x1.99999999955b4p-3, -0x1.249249237f59p-3,
    0x1.c71c717fcff01p-4, -0x1.745d11ae7f118p-4, 0x1.3b13669aa9a36p-4, -0x1.110e512af9653p-4,
    0x1.e1bba697efc63p-5, -0x1.ae5e736d00f77p-5, 0x1.82dad9898494ep-5, -0x1.59a40333d5551p-5,
    0x1.2c2e62f3db3b6p-5, -0x1.e9fa1aa81db99p-6, 0x1.683cd1e528b2bp-6, -0x1.c78fcfa169accp-7,
    0x1.d7b9193f5febcp-8, -0x1.7a397b17f77a6p-9, 0x1.b3fa894381799p-11, -0x1.3f3602923ba48p-13,
    0x1.bbed0f0bd6b3cp-17};
inline constexpr Series kAtan{kAtan32, kAtan64};

/// erf(x) / x - 1 in x^2, to within 2^-24.5 and 2^-56.0.
inline constexpr std::array kErfNear32{
    0x1.06eba2p-3, -0x1.81267p-2, 0x1.ce089p-4, -0x1.b59a94p-6, 0x1.421a9ap-8, -0x1.26a5e6p-11};
inline constexpr std::array kErfNear64{
    0x1.06eba8214db68p-3, -0x1.812746b03799dp-2, 0x1.ce2f21a03f8b2p-4, -0x1.b82ce311a93c8p-6,
    0x1.565bcceeccbb6p-8, -0x1.c02daeb42ff5fp-11, 0x1.f9a2965d1f504p-14, -0x1.f4c828941da31p-17,
    0x1.b96b0c555e096p-20, -0x1.5b8a5aa750e3cp-23, 0x1.d3cd7fd6f7956p-27, -0x1.a20879e5fa67p-31};
inline constexpr Series kErfNear{kErfNear32, kErfNear64};

/// erfc(1 + x)^(1/4), to within 2^-24.0 and 2^-55.0.
inline constexpr std::array kErfFar32{
    0x1.427128p-1, -0x1.a9765cp-2, 0x1.204d58p-8, 0x1.9d085p-5, -0x1.6dfefp-9, -0x1.b2781ap-8,
    0x1.0bb30ep-9, -0x1.9aaf52p-13};
inline constexpr std::array kErfFar64{
    0x1.427126547746ep-1, -0x1.a974fbfa9beeap-2, 0x1.1ad5cbad8e2a2p-8, 0x1.a0e537ac95915p-5,
    -0x1.082c9c4a70922p-8, -0x1.43259e62d571ep-8, 0x1.97448435f5d79p-11, 0x1.367a541ca6c66p-12,
    -0x1.33ac02f075d1p-14, -0x1.41a7991adefd6p-17, 0x1.f585540aeb227p-19, 0x1.4524382acf52ep-23,
    -0x1.af69a3f307a8dp-25, -0x1.09ab51d65a46ap-24, 0x1.e30a5ab491707p-26, -0x1.ea58a413765fp-28,
    0x1.c7a99e93ca20cp-30, -0x1.949a03bde67bfp-32, 0x1.16f6ddfdf3934p-34, -0x1.ff68e597b9735p-38,
    0x1.11da7f56a2f1cp-41, -0x1.0423145b71121p-46};
inline constexpr Series kErfFar{kErfFar32, kErfFar64};
// clang-format on

}  // namespace lanewise::passes::math
