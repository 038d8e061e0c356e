# shellcheck shell=bash
# enter_virtual_node FOLDER: builds two libraries there, and puts them in front of the driver and NVML.
# From then on the first GPU looks like VIRTUAL_GPUS of them. It has no NVLink, multicast or adapter,
# and its ranks take turns, so no time that is measured here is one of real hardware.
# NCCL must be built for CUDA 12 or later, and be older than 2.30, which sees through it.
enter_virtual_node() {
    local source=$TPV_SOURCE/tests/gpu/virtual-node folder=$1 pair name real
    for pair in cuda:libcuda.so.1 nvml:libnvidia-ml.so.1; do
        name=${pair#*:}
        real=$(realpath "$(ldconfig -p | awk -v name="$name" '$1 == name && !seen++ { print $NF }')")

        # A dependency that is named by its path lets dlsym fall through to the real library.
        cc -shared -x c /dev/null -Wl,-soname,"$real" -o "$folder/real.so" || return
        nm -D --defined-only "$real" | awk '$3 ~ /^nvmlDevice/ { print $3 }' |
            grep -vxFf <(grep -oP '^ANSWER\(\K\w+' "$source/nvml.c") | sed 's/.*/FORWARD(&)/' >"$folder/forwarded.h" || true
        cc -O1 -shared -fPIC -D_GNU_SOURCE -I"$TPV_SOURCE" -I"${CUDA_HOME:-/usr/local/cuda}/include" \
            -DREAL_LIBRARY="\"$real\"" -DFORWARDED="\"$folder/forwarded.h\"" "$source/${pair%:*}.c" \
            -Wl,-Bsymbolic,--no-as-needed "$folder/real.so" -ldl -o "$folder/$name" || return
    done

    # The blocks of all ranks must fit on the card at once.
    export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} NCCL_MAX_NCHANNELS=8 \
        NCCL_MAX_P2P_NCHANNELS=8 NCCL_NVLS_ENABLE=0 NCCL_MNNVL_ENABLE=0 NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1
}
