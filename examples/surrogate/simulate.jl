# Swings two coupled pendulums, with the network that train.py wrote in place of their equations.
#
#   julia simulate.jl surrogate.onnx
const weft = joinpath(readchomp(`pkg-config --variable=libdir weft`), "libweft_c")

struct WeftArray
    data::Ptr{Cvoid}
    type::Int32
    rank::Int32
    shape::NTuple{8,Int64}
end

# Julia's arrays are column-major, so weft sees their sizes in reverse. Type 1 is Float32.
WeftArray(x::Array{Float32,N}) where {N} = WeftArray(pointer(x), 1, N, ntuple(i -> i <= N ? size(x, N + 1 - i) : 0, 8))

fail() = error(unsafe_string(@ccall weft.weft_last_error()::Cstring))

function run!(output, model, input)
    status = GC.@preserve input output @ccall weft.weft_run(
        model::Ptr{Cvoid}, WeftArray(input)::Ref{WeftArray}, WeftArray(output)::Ref{WeftArray})::Cint
    status == 0 || fail()
    return output
end

function simulate(path)
    model = @ccall weft.weft_open(path::Cstring, "cpu"::Cstring)::Ptr{Cvoid}
    model == C_NULL && fail()
    state, rates = Float32[1; 0; 0; 0;;], zeros(Float32, 4, 1)
    for step in 1:5000
        state .+= 0.001f0 .* run!(rates, model, state)
    end
    @ccall weft.weft_close(model::Ptr{Cvoid})::Cvoid
    println("After 5 s, the angles are ", round(state[1]; digits=4), " and ", round(state[2]; digits=4))
end

simulate(get(ARGS, 1, "surrogate.onnx"))
