"""The names of MIOpen's convolution solvers, which its C API gives only as numbers. The numbers never change."""

_NAMES = """
1 ConvAsm3x3U 2 ConvAsm1x1U 3 ConvAsm1x1UV2 5 ConvAsm5x10u2v2f1 6 ConvAsm5x10u2v2b1 8 ConvOclDirectFwd11x11
9 ConvOclDirectFwdGen 11 ConvOclDirectFwd 13 ConvOclDirectFwd1x1 14 ConvBinWinograd3x3U 15 ConvBinWinogradRxS
16 ConvAsmBwdWrW3x3 17 ConvAsmBwdWrW1x1 23 ConvOclBwdWrW2NonTunable 24 ConvOclBwdWrW53 25 ConvOclBwdWrW1x1
26 ConvHipImplicitGemmV4R1Fwd 31 ConvHipImplicitGemmV4R1WrW 34 fft 37 ConvBinWinogradRxSf3x2
53 ConvBinWinogradRxSf2x3 54 ConvHipImplicitGemmV4R4Fwd 55 ConvHipImplicitGemmBwdDataV1R1
56 ConvHipImplicitGemmBwdDataV4R1 57 ConvHipImplicitGemmBwdDataV1R1Xdlops 60 ConvHipImplicitGemmBwdDataV4R1Xdlops
61 ConvHipImplicitGemmV4R4WrW 62 ConvAsmImplicitGemmV4R1DynamicFwd 63 ConvAsmImplicitGemmV4R1DynamicFwd_1x1
64 ConvHipImplicitGemmForwardV4R4Xdlops 65 ConvAsmImplicitGemmV4R1DynamicBwd 66 ConvAsmImplicitGemmV4R1DynamicWrw
72 ConvAsmImplicitGemmGTCDynamicWrwXdlops 73 ConvHipImplicitGemmWrwV4R4Xdlops
74 ConvAsmImplicitGemmGTCDynamicFwdXdlops 80 ConvHipImplicitGemmForwardV4R5Xdlops
82 ConvAsmImplicitGemmGTCDynamicBwdXdlops 84 ConvBinWinogradRxSf2x3g1 85 ConvDirectNaiveConvFwd
86 ConvDirectNaiveConvBwd 87 ConvDirectNaiveConvWrw 88 GemmFwd1x1_0_1 89 GemmFwd1x1_0_1_int8 90 GemmFwd1x1_0_2
91 GemmFwdRest 95 GemmBwd1x1_stride2 96 GemmBwd1x1_stride1 97 GemmBwdRest 98 ConvMlirIgemmFwd 99 ConvMlirIgemmBwd
100 ConvMlirIgemmWrW 101 GemmWrw1x1_stride1 102 GemmWrwUniversal 103 ConvMlirIgemmFwdXdlops
104 ConvMlirIgemmBwdXdlops 105 ConvMlirIgemmWrWXdlops 107 ConvAsmImplicitGemmGTCDynamicFwdXdlopsNHWC
108 ConvAsmImplicitGemmGTCDynamicBwdXdlopsNHWC 110 ConvAsmImplicitGemmGTCDynamicWrwXdlopsNHWC
114 ConvCkIgemmFwdV6r1DlopsNchw 128 ConvHipImplicitGemmFwdXdlops 129 ConvHipImplicitGemmBwdXdlops
137 ConvHipImplicitGemmGroupFwdXdlops 138 ConvHipImplicitGemm3DGroupFwdXdlops
140 ConvHipImplicitGemm3DGroupWrwXdlops 141 ConvHipImplicitGemm3DGroupBwdXdlops
155 ConvHipImplicitGemmGroupBwdXdlops 156 ConvHipImplicitGemmGroupWrwXdlops
""".split()  # noqa: SIM905

NAMES = dict(zip(map(int, _NAMES[::2]), _NAMES[1::2], strict=True))
NAIVE = (85, 86, 87)
UNFOLDING = (91, 97, 102)  # they write one image's im2col matrix to the workspace
SUMMING_BY_IMAGE = (101, 102)  # they add each image's weight gradient to the last, in the result's own type


def name_of(solver: int) -> str:
    return NAMES.get(solver, f"solver {solver}")


def number_of(name: str) -> int | None:
    if name.removeprefix("solver ").isdecimal():
        return int(name.removeprefix("solver "))
    return next((solver for solver, known in NAMES.items() if known == name), None)
