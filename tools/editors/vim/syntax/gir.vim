" Syntax of GIR, anec's graph language. tools/editors/update.py writes the lists of words.
if exists('b:current_syntax')
  finish
endif

syntax match girKeyword /\v<(and|else|for|func|graph|host|if|import|in|kernel|not|or|output|param|return|weights)>/
syntax match girConstant /\v<(false|inf|nan|ones|true|zeros)>/
syntax match girType /\v<(bool|f16|f32|i32)>/
" An op's name is not reserved, so it counts only in a call.
syntax match girOp /\v<(abs|add|cast|ceil|clip|concat|const|conv|conv_transpose|cos|div|dtype|equal|erf|exp|floor|gather|gelu|grad|greater|input|join|layer_norm|len|less|linear|log|matmul|maximum|minimum|mul|neg|normal|pad|part|port_in|port_out|pow|range|reduce_max|reduce_mean|reduce_sum|relu|reshape|rms_norm|rsqrt|scatter_add|sdpa|select|shape|sigmoid|silu|sin|slice|softmax|split|sqrt|sub|tanh|tile|transpose|weight)>\ze\s*\(/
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
