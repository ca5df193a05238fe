" Syntax of GIR, anec's graph language. tools/editors/update.py writes the lists of words.
if exists('b:current_syntax')
  finish
endif

syntax match girKeyword /\v<(and|else|for|func|graph|host|if|import|in|kernel|not|or|output|param|return|weights)>/
syntax match girConstant /\v<(false|inf|nan|ones|true|zeros)>/
syntax match girType /\v<(bool|f16|f32|i32)>/
" An op's name is not reserved, so it counts only in a call.
syntax match girOp /\v<(abs|acos|acosh|add|arg_top_k|argmax|argmax_pool|argmin|asin|asinh|atan|atanh|avg_pool|batch_norm|cast|ceil|clip|concat|const|conv|conv3d|conv3d_transpose|conv_transpose|cos|cosh|cumsum|dequantize|div|dtype|elu|equal|erf|error_feedback|exp|fit_palette|floor|floor_div|fmod|gather|gather_along_axis|gather_nd|gelu|grad|greater|greater_equal|grid_sample|group_norm|gru|hard_sigmoid|hard_swish|input|instance_norm|join|layer_norm|leaky_relu|len|less|less_equal|linear|log|log_softmax|logical_and|logical_not|logical_or|logical_xor|lstm|matmul|max_pool|maximum|minimum|mod|mul|nearest_entry|neg|nonzeros|normal|not_equal|pad|pad_border|palette|part|port_in|port_out|pow|prelu|range|reduce_max|reduce_mean|reduce_min|reduce_prod|reduce_sum|relu|reshape|resize|rms_norm|rnn|round|rsqrt|scatter|scatter_add|scatter_along_axis|scatter_nd|sdpa|select|shape|sigmoid|sign|silu|sin|sinh|slice|softmax|softplus|softsign|sparse|split|sqrt|strided_slice|sub|tan|tanh|thresholded_relu|tile|top_k|transpose|trunc_div|weight)>\ze\s*\(/
syntax match girNumber /\v<\d+(\.\.@!\d*)?([eE][-+]?\d+)?|\.@1<!\.\d+([eE][-+]?\d+)?/
syntax match girComment /\v(#|\/\/).*/ contains=@Spell
syntax region girString start=/"/ end=/"/ end=/$/ contains=girEscape,girEmbedded
syntax match girEscape /\v\\(["\\{}nrt]|x\x\x)/ contained
syntax match girEmbedded /{[^}"]*}/ contained

highlight default link girKeyword Keyword
highlight default link girConstant Constant
highlight default link girType Type
highlight default link girOp Function
highlight default link girNumber Number
highlight default link girComment Comment
highlight default link girString String
highlight default link girEscape SpecialChar
highlight default link girEmbedded Special

let b:current_syntax = 'gir'
