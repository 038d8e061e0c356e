#!/bin/sh
# embed.sh FATBIN...: prints assembler source for the table tpv_images of lib/rank/device/cuda_module.c.
set -eu

echo '    .section .rodata'
n=0
for file in "$@"; do
    n=$((n + 1))
    # The checksum changes this source whenever the image changes, as compiler caches need.
    printf '.Lname%d: .asciz "%s"\n' "$n" "$(basename "$file" .fatbin)"
    printf '    .set .Lsum%d, %s\n' "$n" "$(cksum <"$file" | cut -d ' ' -f 1)"
    printf '    .balign 16\n.Limage%d: .incbin "%s"\n' "$n" "$file"
done

printf '    .section .data.rel.ro\n    .balign 8\n    .globl tpv_images\n    .hidden tpv_images\n'
echo 'tpv_images:'
while [ "$n" -gt 0 ]; do
    printf '    .quad .Lname%d, .Limage%d\n' "$n" "$n"
    n=$((n - 1))
done
echo '    .quad 0, 0'
echo '    .section .note.GNU-stack, "", %progbits'
