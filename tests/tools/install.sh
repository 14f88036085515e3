# Installs the tools of tests/run, which sets $root and sources this file.
#
# A kit is a folder $tools/KIT made from the pins in KIT.txt. Its stamp, $tools/KIT.stamp, is empty while the kit is
# being installed and describes it once it is whole. So an interrupted install, new pins and a moved folder all lead to
# a fresh install, and a folder without a stamp is someone else's and is never removed.

tools=$(realpath -m -s "${TILEKILN_TOOLS:-$root/.tools}")

say() { printf 'tests/run: %s\n' "$*" >&2; }

fail() {
    say "$@"
    exit 1
}

# Prints what to install, if the machine lacks $1.
lack() {
    case $1 in
    python3)
        python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))' &>/dev/null ||
            echo "python3, 3.11 or newer, with its venv module (Debian: python3-venv)"
        ;;
    micromamba) type -P micromamba >/dev/null || echo "micromamba, which installs lavapipe, Open MPI, valgrind and a Rust for wasm32 from conda-forge" ;;
    cargo) type -P cargo >/dev/null || echo "cargo, of Rust 1.95 or newer" ;;
    rustfmt) cargo fmt --version &>/dev/null || echo "rustfmt (rustup component add rustfmt)" ;;
    clippy) cargo clippy --version &>/dev/null || echo "clippy (rustup component add clippy)" ;;
    cc | c++) type -P "$1" >/dev/null || echo "$1 (Debian: build-essential)" ;;
    apt-get)
        type -P apt-get >/dev/null ||
            echo "Debian's apt-get, which fetches Chromium, and qemu and an aarch64 compiler unless the machine has them"
        ;;
    node | npm) type -P "$1" >/dev/null || echo "$1, of Node.js 20 or newer, for Tint" ;;
    flock) type -P flock >/dev/null || echo "flock (Debian: util-linux)" ;;
    esac
}

# Fails with every one of its arguments that the machine lacks.
require() {
    local need missing
    missing=$(for need; do lack "$need"; done | sort -u | sed 's/^/  /')
    [[ -z $missing ]] || fail "this machine lacks:"$'\n'"$missing"
}

pins() { grep -v '^#' "$root/tests/tools/$1.txt"; }

stamp() {
    echo "$tools/$1"
    pins "$1"
}

aarch64_programs=(aarch64-linux-gnu-gcc aarch64-linux-gnu-objdump qemu-aarch64)

# A machine that has these needs no kit for them.
has_aarch64_programs() { (($(type -P "${aarch64_programs[@]}" | wc -l) == ${#aarch64_programs[@]})); }

is_installed() {
    # A virtual environment's python is a link, which dangles once the machine's Python is replaced.
    local witness=bin/python
    [[ $1 != vulkan ]] || witness=lavapipe.json
    [[ $1 != mpi ]] || witness=programs/mpirun
    [[ $1 != valgrind ]] || witness=bin/valgrind
    [[ $1 != chromium ]] || witness=programs/chromium
    [[ $1 != wasm ]] || witness=bin/clippy-driver
    [[ $1 != tint ]] || witness=node_modules/webgpu/package.json
    if [[ $1 == aarch64 ]]; then
        if has_aarch64_programs; then return 0; fi
        witness=programs/qemu-aarch64
    fi
    [[ -e $tools/$1/$witness ]] && stamp "$1" | cmp -s - "$tools/$1.stamp"
}

# The pins list every package, so nothing is left for pip to resolve.
make_python_kit() {
    python3 -m venv "$tools/$1"
    "$tools/$1/bin/python" -m pip install --quiet --no-deps --requirement "$root/tests/tools/$1.txt"
}

# Unpacks the packages, and those of their dependencies that the machine lacks. It needs no root, and changes no system.
make_debian_kit() {
    local folder=$tools/$1 package
    local apt=(apt-get -qq -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt" -o Debug::NoLocking=1
        -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$folder"/apt/{lists,archives}/partial "$folder/programs"
    "${apt[@]}" update
    pins "$1" | xargs "${apt[@]}" install --download-only --reinstall --no-install-recommends
    for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
    rm -r "$folder/apt"
}

make_aarch64_kit() {
    local folder=$tools/aarch64 program flag
    make_debian_kit aarch64
    for program in "${aarch64_programs[@]}"; do
        flag=()
        [[ $program != *-gcc ]] || flag=("--sysroot=$folder")
        {
            echo '#!/usr/bin/env bash'
            echo "LD_LIBRARY_PATH=${folder@Q}/usr/lib/x86_64-linux-gnu exec ${folder@Q}/usr/bin/$program ${flag[*]@Q} \"\$@\""
        } >"$folder/programs/$program"
        chmod +x "$folder/programs/$program"
        "$folder/programs/$program" --version >/dev/null
    done
}

# The wrapper hides lavapipe, so that Chromium finds its own SwiftShader, and gives it the same fonts on every machine.
make_chromium_kit() {
    local folder=$tools/chromium
    local system=$folder/usr/lib/x86_64-linux-gnu
    local libraries=$system:$system/pulseaudio:$folder/lib/x86_64-linux-gnu
    make_debian_kit chromium
    # A cache's folder cannot be relative to this file, so it is named under XDG_CACHE_HOME.
    cat >"$folder/fonts.conf" <<'TEXT'
<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
  <alias><family>sans-serif</family><prefer><family>DejaVu Sans</family></prefer></alias>
</fontconfig>
TEXT
    {
        echo '#!/usr/bin/env bash'
        echo 'unset VK_DRIVER_FILES VK_ICD_FILENAMES'
        echo "export LD_LIBRARY_PATH=${libraries@Q} FONTCONFIG_FILE=${folder@Q}/fonts.conf XDG_CACHE_HOME=${folder@Q}/cache"
        echo "exec ${folder@Q}/usr/lib/chromium/chromium \"\$@\""
    } >"$folder/programs/chromium"
    chmod +x "$folder/programs/chromium"
    "$folder/programs/chromium" --version >/dev/null
}

make_conda_kit() {
    micromamba create --yes --quiet --prefix "$tools/$1" --override-channels --channel conda-forge \
        --file "$root/tests/tools/$1.txt"
}

make_kit() {
    local folder=$tools/$1 program
    case $1 in
    aarch64) make_aarch64_kit ;;
    chromium) make_chromium_kit ;;
    lint | peers) make_python_kit "$1" ;;
    nvidia)
        make_python_kit nvidia
        mkdir "$folder/programs"
        for program in ptxas nvdisasm cuobjdump; do
            ln -s "$folder"/lib/python*/site-packages/nvidia/cu13/bin/$program "$folder/programs/$program"
            "$folder/programs/$program" --version >/dev/null
        done
        ;;
    tint)
        mkdir "$folder"
        pins tint | xargs npm install --silent --prefix "$folder" --save-exact --ignore-scripts --no-audit --no-fund
        (cd "$folder" && node --input-type=module --eval 'import "webgpu"')
        ;;
    mpi)
        make_conda_kit mpi
        mkdir "$folder/programs"
        ln -s ../bin/mpicc ../bin/mpirun "$folder/programs"
        ;;
    valgrind | wasm) make_conda_kit "$1" ;;
    vulkan)
        make_conda_kit vulkan
        # Only the loader goes on the library path: the kit's own libstdc++ and zlib must not reach other programs.
        mkdir "$folder/loader"
        ln -s ../lib/libvulkan.so.1 "$folder/loader/libvulkan.so.1"
        cp "$folder"/share/vulkan/icd.d/lvp_icd.*json "$folder/lavapipe.json"
        ;;
    esac
}

install_one() (
    trap 'say "could not install $1 into $tools/$1; the next run starts it again"' ERR
    exec 9>"$tools/$1.lock"
    flock --nonblock 9 || { say "waiting for another run to install $1" && flock 9; }
    if is_installed "$1"; then exit 0; fi
    [[ ! -e $tools/$1 || -e $tools/$1.stamp ]] || fail "$tools/$1 is in the way: move it, or change TILEKILN_TOOLS"
    say "installing $1 into $tools/$1"
    : >"$tools/$1.stamp"
    rm -rf "${tools:?}/$1"
    set -o errtrace
    make_kit "$1"
    stamp "$1" >"$tools/$1.stamp"
)

# Makes sure that the kits named are installed, and touches neither stdin nor stdout.
install() {
    local kit wanted=() needs=(flock)
    for kit; do
        if is_installed "$kit"; then continue; fi
        wanted+=("$kit")
        case $kit in
        aarch64 | chromium) needs+=(apt-get) ;;
        tint) needs+=(node npm) ;;
        mpi | valgrind | vulkan | wasm) needs+=(micromamba) ;;
        peers) needs+=(python3 c++) ;;
        *) needs+=(python3) ;;
        esac
    done
    ((${#wanted[@]})) || return 0
    require "${needs[@]}"
    mkdir -p "$tools"
    for kit in "${wanted[@]}"; do install_one "$kit" </dev/null >&2; done
}
