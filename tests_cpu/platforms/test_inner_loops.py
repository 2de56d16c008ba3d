"""An emulator shows no speed, so these read the GEMMs' machine code."""

import functools
import re

import pytest

import platforms
from targets import BUILD, TARGET, llvm

BRANCH = r"(?:b\.\w+|b|cbn?z|tbn?z|j\w+)\s.*?0x([0-9a-f]+)"
# A vector register is moved to or from the stack.
SPILL = r"(ld|st)\w*\s+[qdv]\d+.*\[(sp|x29)\b|vmov\w*\s.*([xyz]mmword ptr \[rsp|[xyz]mmword ptr \[rbp - )"

FLOAT = "gemm/micro_kernels"
SMALL = "gemm/small_weights_kernels"
# Each has its source, its function, and the instruction of which one turn of the inner loop has at least so many.
ARM_KERNELS = {
    "float32": (FLOAT, r"multiply_(whole|linear)<12, 2>", "fmla", 48),
    "int8 with smull": ("integer/neon_dot_kernels", r"multiply_rows<Widening, 5>", "smull2?", 80),
    "int8 with sdot": ("integer/neon_dot_kernels", r"multiply_rows<Dotting, 12>", "sdot", 96),
    "int8 with i8mm": ("integer/neon_dot_kernels", r"multiply_rows<MatricesAndLastRow, 12>", "smmla", 48),
    "4 bits with smull": ("integer/neon_dot_kernels", r"block_rows<Widening, Nibbles, 4>", "smull2?", 64),
    "4 bits with sdot": ("integer/neon_dot_kernels", r"block_rows<Dotting, Nibbles, 8>", "sdot", 64),
    "4 bits with i8mm": ("integer/neon_dot_kernels", r"block_rows<MatricesAndLastRow, Nibbles, 8>", "smmla", 32),
    "4 bits by float32": (SMALL, r"multiply_few<\(SmallWeights::Format\)0, {rows}>", "fmla", 16),
    "8 bits by float32": (SMALL, r"multiply_few<\(SmallWeights::Format\)1, {rows}>", "fmla", 16),
    "float16 by float32": (SMALL, r"multiply_few<\(SmallWeights::Format\)2, {rows}>", "fmla", 16),
}
X86_KERNELS = {
    "float32 with AVX-512": (FLOAT, r"AVX3::multiply_(whole|linear)<12, 2>", "vfmadd", 48),
    "float32 with AVX2": (FLOAT, r"AVX2::multiply_(whole|linear)<6, 2>", "vfmadd", 24),
    "int8 with AVX-512": ("integer/x86_dot_kernels", r"AVX3::multiply_rows<N_AVX3::QuadDot, 12>", "vpdpbusd", 48),
    "int8 with AVX-VNNI": ("integer/x86_dot_kernels", r"AVX2::multiply_rows<N_AVX2::QuadDot, 6>", ".*vpdpbusd", 24),
    "int8 with AVX2": ("integer/x86_dot_kernels", r"AVX2::multiply_rows<N_AVX2::PairwiseDot, 4>", "vpmaddubsw", 16),
    "4 bits with AVX-512": (
        "integer/x86_dot_kernels",
        r"AVX3::multiply_block_rows<N_AVX3::QuadDot, 4, 8>",
        "vpdpbusd",
        32,
    ),
}
KERNELS = X86_KERNELS if TARGET == platforms.WINDOWS else ARM_KERNELS


@functools.cache
def functions_of(source):
    (compiled,) = (BUILD / "CMakeFiles/ndgraph_kernels.dir/helpers/cpu").glob(f"{source}.cpp.o*")
    syntax = "--x86-asm-syntax=intel" if TARGET.processor == "x86_64" else "--mattr=+all"
    listing = llvm("objdump", "--disassemble", "--demangle", "--no-show-raw-insn", syntax, compiled)
    listing = re.sub(r"ndg::core::helpers::cpu::|\(anonymous namespace\)::", "", listing)
    return {
        name: [(int(address, 16), text) for address, text in re.findall(r"^ +([0-9a-f]+):\s+(.*)", body, re.MULTILINE)]
        for name, body in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?: .*\n)+)", listing, re.MULTILINE)
    }


def straight_loops(code):
    """Each is the instructions from a backward branch's target to the branch, with no other branch among them."""
    for end, text in code:
        if (branch := re.match(BRANCH, text)) and int(branch[1], 16) <= end:
            body = [each for address, each in code if int(branch[1], 16) <= address < end]
            if not any(re.match(BRANCH, each) for each in body):
                yield body


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_inner_loop_has_its_instruction_and_keeps_its_totals_in_registers(kernel):
    source, pattern, instruction, count = KERNELS[kernel]
    for rows in range(1, 9) if "{rows}" in pattern else (1,):
        functions = [code for name, code in functions_of(source).items() if re.search(pattern.format(rows=rows), name)]
        loops = [loop for code in functions for loop in straight_loops(code)]
        hot = [loop for loop in loops if sum(bool(re.match(instruction, each)) for each in loop) >= count * rows]
        assert hot, f"no loop for {rows} rows has {count * rows} of {instruction}"
        assert [each for loop in hot for each in loop if re.match(SPILL, each)] == []
