//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// ENTRY loads the entry for the pair at offset i into every quarter of y.
#define ENTRY(i, r, y) \
	ANDNL        (i)(SI), BX, r \
	VPBROADCASTQ (AX)(r*8), y

// ENTRIES loads the entries for the pair at offset i of each eight bytes in the
// block. It is faster than a gather on every current processor.
#define ENTRIES(i, y) \
	ENTRY(i, R8, y)            \
	ENTRY(i+8, R9, Y4)         \
	ENTRY(i+16, R10, Y5)       \
	ENTRY(i+24, R11, Y6)       \
	VPBLENDD $0x0c, Y4, y, y   \
	VPBLENDD $0xc0, Y6, Y5, Y5 \
	VPBLENDD $0xf0, Y5, y, y

// func proposeBlocks(t *table, p *byte, n int, list *proposals)
//
// Each quarter of a register does what table.step does for eight bytes.
TEXT ·proposeBlocks(SB), NOSPLIT, $0-32
	MOVQ t+0(FP), AX
	MOVQ p+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ list+24(FP), DI
	MOVL $~const_pairMask, BX
	XORL R12, R12
	XORL R13, R13

	VPCMPEQB Y8, Y8, Y8
	VPSRLQ   $16, Y8, Y9           // the carry, in the first quarter: unseen

	PCALIGN $32

block:
	ENTRIES(0, Y0)
	ENTRIES(2, Y1)
	ENTRIES(4, Y2)
	ENTRIES(6, Y3)

	// The results in Y0, and the carries in Y1.
	VPSLLQ $16, Y1, Y4
	VPSLLQ $32, Y2, Y5
	VPSLLQ $48, Y3, Y6
	VPSRLQ $48, Y1, Y1
	VPSRLQ $32, Y2, Y2
	VPSRLQ $16, Y3, Y3
	VPOR   Y4, Y0, Y0
	VPOR   Y6, Y5, Y5
	VPOR   Y2, Y1, Y1
	VPOR   Y5, Y0, Y0
	VPOR   Y3, Y1, Y1

	// Move each carry on by a quarter. The last waits for the next block.
	VPERMQ    $0x93, Y1, Y1
	VPBLENDD  $0x03, Y9, Y1, Y2
	VMOVDQA   Y1, Y9
	VPOR      Y2, Y0, Y0
	VPCMPEQB  Y8, Y0, Y0
	VPMOVMSKB Y0, DX

	// Store whole words, because a load that spans two stores is slow. R13 is the
	// block's place in its word, 0 or 32, and R12 has the word so far.
	NOTL    DX
	SHLXQ   R13, DX, DX
	ORQ     DX, R12
	MOVQ    R12, (DI)
	MOVQ    R13, DX
	SHRQ    $2, DX
	ADDQ    DX, DI
	XORL    $32, R13
	CMOVQEQ R13, R12

	ADDQ $const_block, SI
	DECQ CX
	JNZ  block

	VZEROUPPER
	RET
