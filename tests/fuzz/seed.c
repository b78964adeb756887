/* A small library with a call through the PLT, a nameless function, and a table like Go's. */
#include <stdio.h>

__asm__(".section .gopclntab, \"a\"\n"
	"0: .long 0xfffffff1\n"
	"   .byte 0, 0, 1, 8\n"
	"   .quad 1, 0, 0x1800, 1f - 0b, 0, 0, 3f - 0b, 2f - 0b\n"
	"1: .asciz \"main.serve\"\n"
	"2: .long 0, 12, 256\n"
	"   .long 0, 0, 0, 0, 1\n"
	"3: .byte 0, 2, 4, 48, 127, 0\n"
	".text");

static int hidden(const char *text)
{
	return puts(text);
}

int shown(void);

int shown(void)
{
	return hidden("seed");
}
