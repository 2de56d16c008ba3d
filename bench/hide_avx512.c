/* With LD_PRELOAD, makes every library of a process choose its AVX2 code. It needs the CPU flag cpuid_fault. With
 * -DHIDE_VNNI, the dot products of bytes are hidden too. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static long trap_cpuid(int traps) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, !traps); }

static void answer_cpuid(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL || memcmp((const void*)registers[REG_RIP], "\x0F\xA2", 2) != 0) {
    signal(number, SIG_DFL);
    return;
  }
  const unsigned leaf = registers[REG_RAX];
  const unsigned subleaf = registers[REG_RCX];
  unsigned a, b, c, d;
  trap_cpuid(0);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  trap_cpuid(1);
  if (leaf == 7 && subleaf == 0) b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
#ifdef HIDE_VNNI
  if (leaf == 7 && subleaf == 0) c &= ~bit_AVX512VNNI;
  if (leaf == 7 && subleaf == 1) a &= ~bit_AVXVNNI;
#endif
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
  const struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  if (trap_cpuid(1) != 0) {
    perror("cannot trap CPUID");
    exit(1);
  }
}
